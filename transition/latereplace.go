package transition

import (
	"cmp"
	"slices"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// Whoever replaces a dead node cannot know whether Ringward has just failed it over or evicted
// it. If it has, there are no ranges to inherit. The new node then joins with the old one's
// weight, zone and tokens, and the old one stays out.

// formerFields returns what a node had that Ringward has removed by itself, or nil for any other.
func (s *State) formerFields(id string) *change.Fields {
	if s.isMember(id) {
		return nil
	}
	d, _ := s.departure(id)
	if d.Return != nil {
		return &d.Return.Node
	}
	return d.Had
}

// fieldsIfGoing is formerFields, also for a member that Ringward is about to remove.
func (s *State) fieldsIfGoing(id string) *change.Fields {
	n, isMember := s.Ring.Node(id)
	if isMember && s.removers().automatic[id] != nil {
		return new(fieldsOf(n))
	}
	return s.formerFields(id)
}

// withLateReplacementsAsJoins returns a batch with a join and a leave in place of each
// replacement for whose old node fieldsOfOld returns something. The old tokens go to the
// heir unless one of members has any.
func (s *State) withLateReplacementsAsJoins(b change.Batch, fieldsOfOld func(id string) *change.Fields, members func() *wanted) change.Batch {
	asked := b.Replace
	b.Replace = nil
	for _, r := range asked {
		had := fieldsOfOld(r.Old)
		if had == nil || r.Rebuilds() || s.isMember(r.New.ID) {
			b.Replace = append(b.Replace, r)
			continue
		}
		heir := r.New
		heir.Weight, heir.Zone = cmp.Or(heir.Weight, had.Weight), cmp.Or(heir.Zone, had.Zone)
		if heir.Tokens == nil && len(had.Tokens) > 0 && !members().othersHaveAnyOf(had.Tokens, r.Old) {
			heir.Tokens = had.Tokens
		}
		b.Join = append(slices.Clip(b.Join), heir)
		b.Leave = append(slices.Clip(b.Leave), r.Old)
	}
	return b
}

func (s *State) isBeingReplaced(id string) bool {
	return slices.ContainsFunc(s.Open, func(c Change) bool {
		return !s.beingAborted(&c) && slices.ContainsFunc(c.Batch.Replace, func(r change.Replacement) bool { return r.Old == id })
	})
}

func fieldsOf(n ring.Node) change.Fields {
	return change.Fields{Addr: n.Addr, Zone: &n.Zone, Weight: &n.Weight, Tokens: n.Tokens}
}
