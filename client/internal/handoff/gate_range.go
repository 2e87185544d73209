package handoff

import (
	"github.com/ringward/ringward/client/guard"
)

// AdmitAt is Admit for a read that starts at a hash, and has no key. It also returns
// the last hash of the range that has that hash. Past it the owners are others, so
// the caller's majority would not hold there.
func (g *Gate) AdmitAt(ticket *guard.Ticket, hash uint64) (_ *ServedSpan, rangeLast uint64, _ Verdict) {
	v := g.view.Load()
	if verdict, ok := g.checkAddressee(v, ticket); !ok {
		return nil, 0, verdict
	}
	if verdict, ok := checkVersion(ticket.Version, v.ring.RouteOfHash(hash).Version); !ok {
		return nil, 0, verdict
	}
	s := v.find(hash)
	if s == nil || ticket.Op != guard.Read || !s.allows(ticket) || !g.LeaseHolds(s) {
		return nil, 0, refuse("the node does not serve reads of this range now")
	}
	state := s.state.Add(oneRequest)
	if state&closed != 0 {
		g.uncount(s)
		return nil, 0, refuse("the range has just changed")
	}
	return s, v.ring.RangeOf(hash).Last, Verdict{}
}
