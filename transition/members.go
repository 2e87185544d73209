package transition

import (
	"slices"

	"github.com/ringward/ringward/ring"
)

// The functions here say which members and settings a ring will have, depending on
// how its open changes end.

// afterCompletion returns what the running changes, if any, will leave. Weights, zones,
// tokens and settings take effect only with their last wave, so an abort need not undo them.
func (s *State) afterCompletion() *wanted {
	w := wantedOf(s.Ring)
	running := s.running()
	for _, c := range running {
		for _, id := range c.Batch.Removals() {
			if w.nodes[id].State == ring.Leaving && !c.Batch.Rebuilds(id) {
				delete(w.nodes, id)
			}
		}
		for _, m := range withoutAddresses(c.Batch.Members()) {
			if n, ok := w.nodes[m.ID]; ok {
				w.nodes[m.ID] = m.Onto(n)
			}
		}
		w.settings = settingsAfter(w.settings, &c.Batch)
	}
	w.settle(leaversOf(s.halfDoneApartFrom(running)))
	return w
}

// afterWave returns what the running wave will leave if more are to follow.
func (s *State) afterWave() *wanted {
	w := wantedOf(s.Ring)
	leavers := leaversOf(s.halfDoneApartFrom(nil))
	for id, n := range w.nodes {
		leavers[id] = leavers[id] || n.State == ring.Leaving
	}
	w.settle(leavers)
	// A write needs a majority of replicas. Going from three to one, the ranges that are
	// done would take no writes if the setting stayed until the end.
	for _, c := range s.running() {
		w.settings.Replicas = min(w.settings.Replicas, settingsAfter(w.settings, &c.Batch).Replicas)
	}
	return w
}

// afterAbort returns what an abort of the running transition would leave.
func (s *State) afterAbort() *wanted {
	var arrivals []string
	for _, c := range s.running() {
		arrivals = append(arrivals, c.Batch.Arrivals()...)
	}
	return s.afterAbortOf(setOf(arrivals))
}

// afterAbortOf returns what an abort would leave, given the nodes that the
// transition added.
func (s *State) afterAbortOf(arrivals map[string]bool) *wanted {
	w := wantedOf(s.Ring)
	for id, n := range w.nodes {
		if n.State == ring.Joining && arrivals[id] {
			delete(w.nodes, id)
			continue
		}
		if n.State == ring.Joining {
			// It was being rebuilt. The new disk is incomplete, and the old one
			// lacks writes that the new one acknowledged: neither may serve.
			n.Storage = ""
			n.Stateless = false
			n.Up = false
			w.nodes[id] = n
		}
	}
	w.settle(leaversOf(s.halfDoneApartFrom(nil)))
	return w
}

// settle takes from the nodes the marks that they have only during a transition. leavers are
// those that changes remove which are half done.
func (w *wanted) settle(leavers map[string]bool) {
	for id, n := range w.nodes {
		n.State = stateBetweenWaves(leavers[id])
		n.Waived = false
		w.nodes[id] = n
	}
}

// stateBetweenWaves is never joining, since nodes take a joining member to hold no data.
func stateBetweenWaves(isLeaver bool) ring.State {
	if isLeaver {
		return ring.Leaving
	}
	return ring.Active
}

// afterOpenChanges returns what the open changes will leave, if no more are aborted.
func (s *State) afterOpenChanges() *wanted {
	// Aborting one running change undoes the whole transition. The others then run again.
	transitionUndone := slices.ContainsFunc(s.running(), func(c Change) bool { return s.beingAborted(&c) })
	var w *wanted
	if transitionUndone {
		w = s.afterAbort()
	} else {
		w = s.afterCompletion()
	}
	for c := range s.changes() {
		if s.beingAborted(c) && (s.isHalfDone(c.ID) || s.Runs(c.ID) && s.Ring.Phase() == ring.Cutover) {
			c = s.reverseOf(c)
		}
		countedAlready := s.Runs(c.ID) && !transitionUndone
		if !countedAlready {
			s.applyUnlessAborted(w, c)
		}
	}
	return w.asOutcome()
}

func (s *State) applyUnlessAborted(w *wanted, c *Change) {
	if !s.beingAborted(c) {
		_ = w.apply(&c.Batch) // one that does not apply will fail, and change nothing
		s.correctAddresses(w.nodes, c.ID)
	}
}

// asOutcome marks w as what the open changes leave, from which a further change starts.
func (w *wanted) asOutcome() *wanted {
	w.includesOpenChanges = true
	w.droppedTokens = 0
	w.sizeBefore = w.size()
	return w
}

// presentMembersAsUpdated returns the present members as the pending changes describe
// them. It includes those on their way out, which must be reached until they have gone.
func (s *State) presentMembersAsUpdated() map[string]ring.Node {
	nodes := wantedOf(s.Ring).nodes
	for c := range s.pending() {
		for _, m := range c.Batch.Members() {
			n, member := nodes[m.ID]
			if member && !s.beingAborted(c) {
				nodes[m.ID] = m.Onto(n)
			}
		}
		s.correctAddresses(nodes, c.ID)
	}
	return nodes
}
