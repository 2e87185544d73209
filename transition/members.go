package transition

import (
	"slices"

	"github.com/ringward/ringward/ring"
)

// The functions here say which members and settings a ring will have, depending on
// how its open changes end.

// afterCompletion returns what the running transition, if any, will leave. Weights,
// zones, tokens and settings take effect only then, so an abort need not undo them.
func (s *State) afterCompletion() *wanted {
	w := wantedOf(s.Ring)
	for id, n := range w.nodes {
		if n.State == ring.Leaving {
			delete(w.nodes, id)
			continue
		}
		w.nodes[id] = outOfTransition(n)
	}
	for _, c := range s.running() {
		for _, m := range c.Batch.Members() {
			if n, ok := w.nodes[m.ID]; ok {
				// These two took effect at once, and may have changed since.
				m.Addr = ""
				m.Up = nil
				w.nodes[m.ID] = m.Onto(n)
			}
		}
		w.settings = settingsAfter(w.settings, &c.Batch)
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
		}
		w.nodes[id] = outOfTransition(n)
	}
	return w
}

// outOfTransition returns a node without the marks that it has only during a transition.
func outOfTransition(n ring.Node) ring.Node {
	n.State = ring.Active
	n.Waived = false
	return n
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
	for i := range s.Open {
		c := &s.Open[i]
		countedAlready := s.Runs(c.ID) && !transitionUndone
		if countedAlready || s.beingAborted(c) {
			continue
		}
		_ = w.apply(&c.Batch) // one that does not apply will fail, and change nothing
		s.correctAddresses(w.nodes, c.ID)
	}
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
