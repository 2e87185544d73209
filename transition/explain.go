package transition

import (
	"fmt"
	"maps"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// Holdups are the down nodes that are in the way of changes, by the change's id.
type Holdups map[uint64][]change.Wait

// MayBeHeldUp returns the changes that could start, unless down nodes are in the way.
func (s *State) MayBeHeldUp() (ids []uint64) {
	if s.Active != nil || len(s.down()) == 0 {
		return nil
	}
	for _, c := range s.survey().ready {
		ids = append(ids, c.ID)
	}
	return ids
}

// Holdups places the changes of MayBeHeldUp, which is the only way to tell.
func (s *State) Holdups() Holdups {
	holdups, ids := Holdups{}, s.MayBeHeldUp()
	if len(ids) == 0 {
		return holdups
	}
	v := s.survey()
	s.start(&v, s.Ring.Time())
	for _, id := range ids {
		holdups[id] = v.waits[id]
	}
	return holdups
}

// Statuses returns the open changes, oldest first, with what each waits for.
// It may cost as much as a placement.
func (s *State) Statuses() []change.Status { return s.StatusesWith(s.Holdups()) }

// StatusesWith is Statuses for a caller that has the Holdups. It places nothing.
func (s *State) StatusesWith(holdups Holdups) []change.Status {
	v := s.survey()
	if s.Active == nil && len(holdups) == 0 {
		for _, c := range v.ready {
			v.waits[c.ID], _ = s.awaitCopies([]Change{c}) // the leader ends a change that has an error
		}
	}
	maps.Copy(v.waits, holdups)
	running := s.WaitingOn()
	_, doubted := s.unpublished()
	statuses := make([]change.Status, len(s.Open))
	for i, c := range s.Open {
		status := change.Status{Cause: c.Cause, State: change.Pending, WaitingOn: abridge(v.waits[c.ID]), Asked: c.Asked}
		switch {
		case s.Runs(c.ID):
			status.State, status.Phase, status.WaitingOn = change.Running, s.Ring.Phase(), running
		case s.Active != nil && len(status.WaitingOn) == 0 && !s.instant(&c.Batch):
			status.WaitingOn = []change.Wait{{Why: fmt.Sprintf("the transition of change %d is in %s and comes first", s.Active.Changes[0], s.Ring.Phase())}}
		case len(doubted) > 0 && len(status.WaitingOn) == 0 && !s.instant(&c.Batch):
			status.WaitingOn = []change.Wait{waitFor(doubted[0], fmt.Sprintf("has lost its lease, and is not taken for down until a coordinator has led for %s", s.Ring.Settings().LeaseTTL))}
		}
		statuses[i] = status
	}
	return statuses
}

// WaitingOn returns what the running transition waits for.
func (s *State) WaitingOn() []change.Wait {
	switch {
	case s.Active == nil:
	case s.Ring.Settings().Leased():
		return abridge(s.barrier().waits())
	case !s.overlapEnd().IsZero():
		return []change.Wait{{Why: fmt.Sprintf("the %s overlap of %s lasts until %s",
			s.Ring.Phase(), s.Ring.Settings().Overlap, s.overlapEnd().Format(time.RFC3339))}}
	}
	return []change.Wait{}
}

// Abortable reports whether an open change can still be undone.
func (s *State) Abortable(id uint64) bool { return !s.Runs(id) || s.Ring.Phase() != ring.Cutover }

// abridge keeps a list short enough to repeat for every change.
func abridge(waits []change.Wait) []change.Wait {
	const most = 20
	if len(waits) <= most {
		return append([]change.Wait{}, waits...)
	}
	return append(waits[:most:most], change.Wait{Why: fmt.Sprintf("and %d more nodes", len(waits)-most)})
}
