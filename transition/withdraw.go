package transition

import (
	"slices"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring/change"
)

// Removing a node withdraws its join, if that join waits. But a request must not
// end a join that it depends on, since it would then fail as well.

// replacesNewcomer reports whether a batch replaces a node that is a member only
// once an open change has added it. The heir has nothing to take over before that.
func (s *State) replacesNewcomer(b *change.Batch, id string) bool {
	if slices.Contains(b.Leave, id) || b.Rebuilds(id) {
		return false
	}
	isBeingAdded := slices.ContainsFunc(s.running(), func(c Change) bool { return c.Batch.Adds(id) })
	return isBeingAdded || s.isNewcomer(id) || !s.isMember(id)
}

// checkNeedsNoWaitingJoin refuses a batch that removes a node whose join waits, and
// that cannot be carried out without that join.
func (s *State) checkNeedsNoWaitingJoin(b *change.Batch) error {
	removed := setOf(b.Removals())
	if len(removed) == 0 {
		return nil
	}
	joins := filter(s.Open, func(c Change) bool { return !s.beingAborted(&c) && anyIn(c.Batch.Arrivals(), removed) })
	if len(joins) == 0 {
		return nil
	}
	waits := s.queue().waits
	without := *s
	for _, join := range joins {
		if len(waits[join.ID]) == 0 {
			continue
		}
		without.Open = filter(without.Open, func(c Change) bool { return c.ID != join.ID })
		if without.afterOpenChanges().apply(b) != nil {
			return refusal.Conflict.Errorf("change %d (%s) still waits, and a node cannot be replaced or updated before it has joined: wait for that change, or abort it and ask for it again with the nodes that you want", join.ID, join.Summary)
		}
	}
	return nil
}
