package transition

import (
	"maps"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// Undo returns the step that takes a ring out of its transition the safe way:
// back before cutover, and forward from there, since the new owners may already
// have taken writes. It is for restoring a backup. A change that has finished
// some of its waves goes on afterwards.
func (s *State) Undo(why string, now time.Time) (*Step, error) {
	if s.Ring.Phase() == ring.Cutover {
		return s.complete(now)
	}
	return s.abort(filter(s.running(), func(c Change) bool { return !s.isHalfDone(c.ID) }), why, now)
}

// Unrecorded is what must be known to end a transition of which only an epoch
// is left, and no record of its changes.
type Unrecorded struct {
	// Arrivals are the nodes that the transition adds, sorted.
	Arrivals []string
	// Replicas is the ring's setting once the transition has completed.
	Replicas int
}

// UndoUnrecorded is Undo for a state whose ring is in a transition, or between two
// waves, that the state has no record of. The step ends no change.
func (s *State) UndoUnrecorded(t Unrecorded, why string, now time.Time) (*Step, error) {
	completes := s.Ring.Phase() == ring.Cutover
	var draft *ring.Delta
	if completes {
		w := s.withoutEmptyLeavers()
		w.settings.Replicas = t.Replicas
		draft = s.draftCompleted(w, now)
	} else {
		draft = s.draftAborted(s.afterAbortOf(setOf(t.Arrivals)), now)
	}
	step, err := s.epochStep(draft, nil)
	if err != nil {
		return nil, err
	}
	step.Entry.Nodes = t.Arrivals
	if completes {
		step.Departed = s.departures(draft, change.Done)
	} else {
		step.Departed = s.departures(draft, change.Aborted)
		step.Entry.Aborted = why
	}
	return step, nil
}

// withoutEmptyLeavers returns the members once the moving ranges have their new owners.
// A leaving one stays if it has ranges that later waves were to move.
func (s *State) withoutEmptyLeavers() *wanted {
	owners := map[string]bool{}
	for rg := range s.Ring.All() {
		for _, id := range rg.Final() {
			owners[id] = true
		}
	}
	w := wantedOf(s.Ring)
	maps.DeleteFunc(w.nodes, func(id string, n ring.Node) bool { return n.State == ring.Leaving && !owners[id] })
	w.settle(nil)
	return w
}
