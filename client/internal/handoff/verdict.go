package handoff

import (
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/ring/lease"
)

// Verdict is why a request was not admitted.
type Verdict struct {
	guard.Refusal
	// Wait says that the node may yet admit it, so it is worth holding.
	Wait bool
}

func refuse(reason string) Verdict { return Verdict{Refusal: guard.Refusal{Reason: reason}} }

func hold(reason string) Verdict { return Verdict{Refusal: guard.Refusal{Reason: reason}, Wait: true} }

// Explain says why Admit gave no span. If the view has changed in between, the
// verdict is at worst to wait or to try again.
func (g *Gate) Explain(ticket *guard.Ticket) Verdict {
	v := g.view.Load()
	if verdict, ok := g.checkAddressee(v, ticket); !ok {
		return verdict
	}
	hash := v.ring.Hash(ticket.Key)
	route := v.ring.RouteOfHash(hash)
	if verdict, ok := checkVersion(ticket.Version, route.Version); !ok {
		return verdict
	}
	s := v.find(hash)
	lacksOwners := ticket.Op == guard.Write && !lease.Writable(v.ring, len(lease.Owners(route)))
	switch {
	case s != nil && lacksOwners:
		return refuse(lease.TooFewOwners(v.ring, route).Error())
	case s == nil || !isOneOf(ticket.Op, s.ops|s.pendingOps):
		return refuse("the node does not serve that for this key now")
	case s.callerMayUndercount(ticket):
		return refuse("upgrade the caller, so that it sends the ticket's Stamp; until then there are " + lease.TooFewOwners(v.ring, route).Error())
	case !g.LeaseHolds(s):
		return refuse("the node's lease has run out")
	}
	why := g.whyUnserved(v.ring, hash)
	if why != "" {
		return refuse(why)
	}
	return hold("the node is still taking up this key's range")
}

func (g *Gate) checkAddressee(v *view, ticket *guard.Ticket) (_ Verdict, ok bool) {
	switch {
	case v == nil:
		return hold("the node is starting"), false
	case !g.isAddressee(v, ticket):
		return refuse("another node, or a node of another ring, has this address"), false
	}
	return Verdict{}, true
}

// checkVersion compares the version that a request was routed by with the node's.
func checkVersion(routed, enforced uint64) (_ Verdict, ok bool) {
	switch {
	case routed < enforced:
		return Verdict{Refusal: guard.Refusal{Epoch: enforced, Reason: "the range has changed since the request was routed"}}, false
	case routed > enforced:
		return hold("the node has yet to reach the epoch that the request was routed by"), false
	}
	return Verdict{}, true
}
