package transition

import (
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
)

// Duties returns all that the state asks of a node that makes a claim.
// unsettled is the state's Unsettled, which the caller may share among nodes.
func (s *State) Duties(id string, claim lease.Claim, unsettled ring.Spans) lease.Duties {
	duties := s.Index.Duties(id, claim)
	duties.Standing, duties.Drop = s.Drops(id, claim, unsettled)
	return duties
}

// Drops returns the part of a node's duties that does not follow from the ring
// alone: where it stands, and the spans whose data it may drop.
func (s *State) Drops(id string, claim lease.Claim, unsettled ring.Spans) (lease.Standing, ring.Spans) {
	standing, mayDrop := s.Standing(id, claim)
	if !mayDrop {
		return standing, ring.Spans{}
	}
	kept := s.Index.Spans(id).Union(unsettled)
	return standing, append(ring.Spans{}, kept.Complement()...)
}

// Unsettled returns the spans that nobody may drop yet: those that move, and
// those whose version a majority of their owners has not acknowledged.
func (s *State) Unsettled() ring.Spans {
	if s.Ring.Held() != 0 || s.Ring.NumNodes() == 0 {
		return ring.Spans{ring.Everything}
	}
	var spans ring.Spans
	for _, rg := range s.Index.Moving() {
		spans = append(spans, rg.Span)
	}
	for _, n := range s.Ring.Nodes() {
		// Only the ranges of a node that is behind can lack a majority.
		if s.acknowledges(n.ID, s.Index.Version(n.ID)) {
			continue
		}
		own, serving := s.serving(n.ID)
		for rg := range s.Index.Of(n.ID) {
			if serving && own.Report.Ack >= rg.Version {
				continue // if it lacks a majority, it is found under an owner that is behind on it
			}
			count := countFunc(rg.Owners, func(id string) bool { return s.acknowledges(id, rg.Version) })
			if count < lease.Majority(len(rg.Owners)) {
				spans = append(spans, rg.Span)
			}
		}
	}
	return spans.Union(nil)
}

func (s *State) acknowledges(id string, epoch uint64) bool {
	l, serving := s.serving(id)
	return serving && l.Report.Ack >= epoch
}
