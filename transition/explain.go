package transition

import (
	"fmt"
	"maps"
	"sync"

	"github.com/ringward/ringward/ring/change"
)

// Holdups are the down nodes that are in the way of changes, by the change's id.
type Holdups map[uint64][]change.Wait

// MayBeHeldUp returns the changes that could start, unless down nodes are in the way.
func (s *State) MayBeHeldUp() (ids []uint64) {
	if !s.mayHoldUpReadyChanges() {
		return nil
	}
	for _, c := range s.queue().ready {
		ids = append(ids, c.ID)
	}
	return ids
}

func (s *State) mayHoldUpReadyChanges() bool {
	return s.Active == nil && len(s.DownNodes())+len(s.LeftOut) > 0
}

// Holdups finds out what holds up the changes of MayBeHeldUp. The only way to tell is
// to place them, so it may cost as much as a placement.
func (s *State) Holdups() Holdups {
	holdups := Holdups{}
	ids := s.MayBeHeldUp()
	if len(ids) == 0 {
		return holdups
	}
	q := s.queue()
	s.start(&q, s.Ring.Time()) // only for what it notes in q.waits
	for _, id := range ids {
		holdups[id] = q.waits[id]
	}
	return holdups
}

// StatusesWith returns the open changes, oldest first, with what each waits for.
// The caller gives it the state's Holdups, so it places nothing.
func (s *State) StatusesWith(holdups Holdups) []change.Status {
	return s.statusesOf(s.Open, s.queue(), holdups)
}

// StatusOf returns the status of one open change, unless it takes the state's Holdups to know it.
func (s *State) StatusOf(id uint64) (status change.Status, known bool) {
	at, _ := s.FindOpen(id)
	q := s.queueOf(s.changesRelatedTo(&s.Open[at].Batch))
	q.ready = filter(q.ready, func(c Change) bool { return c.ID == id })
	if len(q.ready) > 0 && s.mayHoldUpReadyChanges() {
		return status, false
	}
	return s.statusesOf(s.Open[at:at+1], q, nil)[0], true
}

func (s *State) statusesOf(open []Change, q queue, holdups Holdups) []change.Status {
	if s.Active == nil && len(holdups) == 0 {
		for _, c := range q.ready {
			q.waits[c.ID], _ = s.awaitCopies([]Change{c}) // the leader ends a change that has an error
		}
	}
	maps.Copy(q.waits, holdups)
	transitionWaits := sync.OnceValue(s.WaitingOn)
	_, notYetDown := s.unpublished()
	statuses := make([]change.Status, len(open))
	for i := range open {
		c := s.restOf(&open[i])
		status := change.Status{Cause: c.Cause, State: change.Pending, WaitingOn: abridge(q.waits[c.ID]), Asked: c.Asked}
		if s.isHalfDone(c.ID) {
			status.State = change.Running
		}
		if c.reverses {
			status.TakingBack = s.BegunOf(c.ID).TakingBack.Why
		}
		switch {
		case s.Runs(c.ID):
			status.State = change.Running
			status.Phase = s.Ring.Phase()
			status.WaitingOn = transitionWaits()
			status.Final = !s.Abortable(c.ID)
		case len(status.WaitingOn) > 0 || s.isInstant(&c.Batch):
		case s.Active != nil:
			why := fmt.Sprintf("the transition of change %d is in %s and comes first", s.Active.Changes[0], s.Ring.Phase())
			status.WaitingOn = []change.Wait{{Why: why, Behind: s.Active.Changes[0]}}
		case len(notYetDown) > 0:
			why := fmt.Sprintf("has lost its lease, and is not taken for down until a coordinator has led for %s", s.Ring.Settings().LeaseTTL)
			status.WaitingOn = []change.Wait{waitFor(notYetDown[0], why)}
		}
		statuses[i] = status
	}
	return statuses
}

// WaitingOn returns what the running transition waits for.
func (s *State) WaitingOn() []change.Wait {
	switch {
	case s.Active == nil:
	case s.rules().phasesAwaitNodes:
		return abridge(s.barrier().waits())
	case s.overlap() != 0:
		// This is what the leader's wall clock will show. The leader does not go by it.
		end := s.Active.Since.Add(s.overlap())
		why := fmt.Sprintf("the %s overlap of %s is running", s.Ring.Phase(), s.Ring.Settings().Overlap)
		return []change.Wait{{Why: why, Until: end}}
	}
	return []change.Wait{}
}

// waitFor returns a wait for a node. why goes on from "node ID".
func waitFor(id, why string) change.Wait { return change.Wait{Node: id, Why: "node " + id + " " + why} }

// abridge keeps a list short enough to repeat for every change.
func abridge(waits []change.Wait) []change.Wait {
	const most = 20
	if len(waits) <= most {
		return append([]change.Wait{}, waits...)
	}
	return append(waits[:most:most], change.Wait{Why: fmt.Sprintf("and %d more nodes", len(waits)-most)})
}
