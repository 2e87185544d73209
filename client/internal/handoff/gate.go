package handoff

import (
	"sync/atomic"
	"time"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/repair"
	"github.com/ringward/ringward/ring"
)

// Gate admits requests, and counts those that run. Unlike the Core that feeds it,
// it is safe for concurrent use, and it takes no lock.
type Gate struct {
	view atomic.Pointer[view]
	id   string
	// clock is monotonic. Requests read it only on an exclusive ring.
	clock func() time.Duration
	// drained is called when the last request of a closed span has finished.
	drained func()
	// serial is the last part of the latest stamp.
	serial atomic.Uint64
	// writes takes those that have been stored. It is nil without repair.
	writes *repair.Log
	// unserved says why partitions are not served. It only explains refusals.
	unserved atomic.Pointer[[]failure]
}

// Admit returns the span under which a request may run, and its key's hash. The
// caller must then call Finish. If the span is nil, Explain says why.
func (g *Gate) Admit(ticket *guard.Ticket) (*ServedSpan, uint64) {
	s, hash, _ := g.AdmitAlone(ticket)
	return s, hash
}

// AdmitAlone is Admit, and also reports whether the span had no other request. Until
// this one is finished, no other is told so.
func (g *Gate) AdmitAlone(ticket *guard.Ticket) (_ *ServedSpan, hash uint64, alone bool) {
	for {
		v := g.view.Load()
		if v == nil || !g.isAddressee(v, ticket) {
			return nil, 0, false
		}
		hash := v.ring.Hash(ticket.Key)
		s := v.find(hash)
		if s == nil || !s.allows(ticket) || !g.LeaseHolds(s) {
			return nil, 0, false
		}
		state := s.state.Add(oneRequest)
		if state&closed == 0 {
			return s, hash, state == oneRequest
		}
		// A span is closed only after the next view is in place, so try that one.
		g.uncount(s)
	}
}

// isAddressee reports whether a ticket is for this node of this ring.
func (g *Gate) isAddressee(v *view, ticket *guard.Ticket) bool {
	return ticket.Node == g.id && ticket.UID == v.ring.UID()
}

func (r *rules) allows(ticket *guard.Ticket) bool {
	return r.version == ticket.Version && isOneOf(ticket.Op, r.ops) && !r.callerMayUndercount(ticket)
}

// callerMayUndercount reports whether a write's caller may be content with too few
// copies. With five replicas and three owners a write needs three, but a caller of
// the first release stops at two. Later callers put the stamp in the ticket.
func (r *rules) callerMayUndercount(ticket *guard.Ticket) bool {
	return r.raisedQuorum && ticket.Op == guard.Write && ticket.Stamp.IsZero()
}

// isOneOf reports whether op is a single op, and in the set.
func isOneOf(op, set guard.Op) bool { return op&set != 0 && op&(op-1) == 0 }

// LeaseHolds reports whether the lease that a span depends on, if any, is in force.
func (g *Gate) LeaseHolds(s *ServedSpan) bool { return s.lease == nil || s.lease.inForce(g.clock()) }

// Finish ends a request, and reports whether it may be answered.
func (g *Gate) Finish(s *ServedSpan) bool {
	holds := g.LeaseHolds(s)
	g.uncount(s)
	return holds
}

// Extend counts one more request in a span, closed or not, until Finish. A handoff
// waits for that only if the count was not zero, so the caller must check
// afterwards that its own request is still running.
func (g *Gate) Extend(s *ServedSpan) { s.state.Add(oneRequest) }

func (g *Gate) uncount(s *ServedSpan) {
	if s.state.Add(-oneRequest) == closed {
		g.drained()
	}
}

// Stamp returns a stamp for an exclusive owner's write. It starts with the fence.
// A write may be forwarded and never applied here, and it must not outrank the
// writes under a later lease, which know nothing of it.
func (g *Gate) Stamp(s *ServedSpan) guard.Stamp {
	return guard.NewStamp(s.fence.Version, uint64(s.fence.Revision), g.serial.Add(1))
}

// Forward says whether a write that s admitted must reach the incoming node before
// it is applied here, and with which ticket.
//
// It goes by the epoch that is enforced now, since the incoming node may have moved
// on to that. No later phase can end while the request runs.
//
// In cutover the attempt is the last. No abort can come then, so to go on trying
// would hold the range for as long as the incoming node is away.
func (g *Gate) Forward(s *ServedSpan, key string) (ticket guard.Ticket, needed, last bool) {
	r := g.view.Load().ring
	next := r.Route(key).New()
	movesAway := len(next) == 1 && next[0].ID != g.id
	if s.forwards && movesAway {
		return guard.NewTicket(r, next[0], key, guard.Forward), true, r.Phase() == ring.Cutover
	}
	return guard.Ticket{}, false, false
}
