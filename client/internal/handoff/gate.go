package handoff

import (
	"math/bits"
	"sync/atomic"
	"time"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
)

// Gate admits requests. Unlike the Core that feeds it, it is safe for
// concurrent use, and it takes no lock.
type Gate struct {
	view atomic.Pointer[view]
	id   string
	// clock is monotonic. It is read only on an exclusive ring.
	clock func() time.Duration
	// drained is called when the last request of a closed term has finished.
	drained func()
	serial  atomic.Uint64
}

// view is what the gate enforces. It is never modified.
type view struct {
	ring  *ring.Ring
	terms []*Term // sorted
	// table maps a hash's top bits to the first term that ends at or after them.
	table []uint32
	shift uint8
}

// Term is a span under one version and one set of rules, with the count of the
// requests admitted under them.
type Term struct {
	rules
	// state is twice the count of requests, plus one once the term is closed.
	// Having both in one word makes checking and admitting one atomic step.
	state atomic.Int64
}

type rules struct {
	ring.Span
	version uint64
	// ops are admitted now, and soon those that wait for a clear or an acquire.
	ops, soon guard.Op
	// raised says that a write needs more than a majority of the span's owners.
	raised bool
	// The rest is for exclusive rings.
	forwards bool
	fence    guard.Fence
	lease    *Lease
}

const (
	closed     = 1
	oneRequest = 2
)

// Verdict is why a request was not admitted.
type Verdict struct {
	guard.Refusal
	// Wait says that the node may yet admit it, so it is worth holding.
	Wait bool
}

func refuse(epoch uint64, reason string) Verdict {
	return Verdict{Refusal: guard.Refusal{Epoch: epoch, Reason: reason}}
}

func hold(reason string) Verdict { return Verdict{Refusal: guard.Refusal{Reason: reason}, Wait: true} }

func newView(r *ring.Ring, terms []*Term) *view {
	width := min(bits.Len(uint(len(terms)))+2, 16)
	v := &view{ring: r, terms: terms, table: make([]uint32, 1<<width), shift: uint8(64 - width)}
	i := 0
	for slot := range v.table {
		for i < len(terms) && terms[i].Last < uint64(slot)<<v.shift {
			i++
		}
		v.table[slot] = uint32(i)
	}
	return v
}

func (v *view) find(hash uint64) *Term {
	for _, t := range v.terms[v.table[hash>>(v.shift&63)]:] {
		if hash <= t.Last {
			if hash < t.First {
				break
			}
			return t
		}
	}
	return nil
}

// Admit returns the term under which a request may run, and its key's hash. The
// caller must call Finish. With no term, Explain says why.
func (g *Gate) Admit(ticket *guard.Ticket) (*Term, uint64) {
	for {
		v := g.view.Load()
		if v == nil || ticket.Node != g.id || ticket.UID != v.ring.UID() {
			return nil, 0
		}
		hash := v.ring.Hash(ticket.Key)
		t := v.find(hash)
		if t == nil || t.version != ticket.Version || !among(ticket.Op, t.ops) || t.mayUndercount(ticket) || !g.Holds(t) {
			return nil, 0
		}
		if t.state.Add(oneRequest)&closed == 0 {
			return t, hash
		}
		g.leave(t) // a term is closed only after the next view is in place
	}
}

// mayUndercount reports whether a write's caller may take a majority of the owners
// for enough where it is not: two of three, say, with five replicas. Callers that
// count against replicas show it by putting the stamp in the ticket.
func (t *Term) mayUndercount(ticket *guard.Ticket) bool {
	return t.raised && ticket.Op == guard.Write && ticket.Stamp.IsZero()
}

func among(op, ops guard.Op) bool { return op&ops != 0 && op&(op-1) == 0 }

// Explain says why Admit gave no term. If the view has changed in between, the
// verdict is at worst to wait or to try again.
func (g *Gate) Explain(ticket *guard.Ticket) Verdict {
	v := g.view.Load()
	if verdict, ok := g.addressed(v, ticket); !ok {
		return verdict
	}
	hash := v.ring.Hash(ticket.Key)
	route := v.ring.RouteOfHash(hash)
	if verdict, ok := current(ticket.Version, route.Version); !ok {
		return verdict
	}
	switch t := v.find(hash); {
	case t != nil && ticket.Op == guard.Write && !lease.Writable(v.ring, len(lease.Owners(route))):
		return refuse(0, lease.TooFewOwners(v.ring, route).Error())
	case t == nil || !among(ticket.Op, t.ops|t.soon):
		return refuse(0, "the node does not serve that for this key now")
	case t.mayUndercount(ticket):
		return refuse(0, "upgrade the caller, so that it sends the ticket's Stamp; until then there are "+lease.TooFewOwners(v.ring, route).Error())
	case !g.Holds(t):
		return refuse(0, "the node's lease has run out")
	}
	return hold("the node is still taking up this key's range")
}

func (g *Gate) addressed(v *view, ticket *guard.Ticket) (Verdict, bool) {
	switch {
	case v == nil:
		return hold("the node is starting"), false
	case ticket.Node != g.id || ticket.UID != v.ring.UID():
		return refuse(0, "another node, or a node of another ring, has this address"), false
	}
	return Verdict{}, true
}

func current(routed, have uint64) (Verdict, bool) {
	switch {
	case routed < have:
		return refuse(have, "the range has changed since the request was routed"), false
	case routed > have:
		return hold("the node has yet to reach the epoch that the request was routed by"), false
	}
	return Verdict{}, true
}

// Holds reports whether the lease that a term depends on, if any, is in force.
func (g *Gate) Holds(t *Term) bool { return t.lease == nil || t.lease.inForce(g.clock()) }

// Finish ends a request, and reports whether it may be answered.
func (g *Gate) Finish(t *Term) bool {
	holds := g.Holds(t)
	g.leave(t)
	return holds
}

// Extend counts one more request under a term, closed or not, until Finish. That
// holds a barrier up only if another request under the term was still running
// afterwards, which the caller must check.
func (g *Gate) Extend(t *Term) { t.state.Add(oneRequest) }

func (g *Gate) leave(t *Term) {
	if t.state.Add(-oneRequest) == closed {
		g.drained()
	}
}

// Fence returns the fence under which the term's span is owned.
func (t *Term) Fence() guard.Fence { return t.fence }

// Stamp returns a stamp for an exclusive owner's write. It starts with the
// fence: a write that was forwarded and never applied here must not outrank
// those of a later lease, which know nothing of it.
func (g *Gate) Stamp(t *Term) guard.Stamp {
	return guard.NewStamp(t.fence.Version, uint64(t.fence.Revision), g.serial.Add(1))
}

// Forward returns the ticket with which a write that t admitted must reach the
// incoming node before it is applied here, if it must. It goes by the newest
// epoch, since the incoming node may have moved on: no later phase can end
// while the request runs. In cutover there is no abort to wait for, so the
// attempt is the last: to go on would hold the range for as long as that node is away.
func (g *Gate) Forward(t *Term, key string) (ticket guard.Ticket, needed, last bool) {
	r := g.view.Load().ring
	if next := r.Route(key).New(); t.forwards && len(next) == 1 && next[0].ID != g.id {
		return guard.NewTicket(r, next[0], key, guard.Forward), true, r.Phase() == ring.Cutover
	}
	return guard.Ticket{}, false, false
}
