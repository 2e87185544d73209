package transition

import (
	"maps"
	"slices"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring/change"
)

// This file has the rules for the marks that health checks ask for on a timed ring.
// They are here and not in the checker, since several may run, and each sees only its own.

func marksDown(m change.Member) bool { return m.Up != nil && !*m.Up }

// markedByCheckAfter returns Head.MarkedByCheck as some changes leave it. Marking a node
// up does not take it off the list, since that change may be undone.
func (s *State) markedByCheckAfter(changes []Change) []string {
	if s.rules().nodesHoldLeases {
		return nil
	}
	marked := setOf(filter(s.MarkedByCheck, s.isMember))
	for i := range changes {
		b := &changes[i].Batch
		for _, m := range filter(b.Members(), marksDown) {
			if b.Check {
				marked[m.ID] = true
			} else {
				delete(marked, m.ID)
			}
		}
	}
	return slices.Sorted(maps.Keys(marked))
}

// takesOverAMark reports whether one of the changes keeps a node down that a check marked.
func (s *State) takesOverAMark(changes []Change) bool {
	return !slices.Equal(s.markedByCheckAfter(changes), s.markedByCheckAfter(nil))
}

// checkMarks refuses what a health check may not do to the members in w.
func (s *State) checkMarks(w *wanted, b *change.Batch) error {
	if !b.Check {
		return nil
	}
	marked := setOf(s.markedByCheckAfter(s.Open))
	for _, m := range b.Update {
		if !marksDown(m) && w.has(m.ID) && !marked[m.ID] {
			return refusal.Conflict.Errorf("node %q was not marked down by a health check, so it stays down: to end that, run 'ringward update %s ID --up'", m.ID, s.Ring.Name())
		}
	}
	down := 0
	for _, n := range withBatch(w.nodes, b) {
		if !n.Up {
			down++
		}
	}
	if slices.ContainsFunc(b.Update, marksDown) && change.IsMost(down, len(w.nodes)) {
		return refusal.Conflict.Errorf("%d of %d members would be down, and health checks never leave more than half down: remove the dead ones, or mark them yourself", down, len(w.nodes))
	}
	return nil
}
