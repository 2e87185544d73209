package transition

import (
	"cmp"
	"slices"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// An instant change moves no range: it gives members a new address, marks them up or
// down, cordons them, changes settings or resumes the ring. It takes one epoch, in any phase.

func (s *State) isInstant(b *change.Batch) bool {
	otherParts := *b
	otherParts.Update = nil
	otherParts.Settings = nil
	otherParts.Resume = false
	otherParts.Cordoning = change.Cordoning{}
	needsTransition := func(m change.Member) bool { return !s.isMember(m.ID) || s.movesRanges(m) }
	return otherParts.Empty() && !slices.ContainsFunc(b.Update, needsTransition) && !s.cordoningMovesRanges(&b.Cordoning)
}

// applyInstant commits as many instant changes as one epoch can take.
func (s *State) applyInstant(changes []Change, now time.Time) (*Step, error) {
	w := wantedOf(s.Ring)
	draft := s.Ring.Draft(now)
	changes = changes[:min(len(changes), maxBatched)]
	for i, c := range changes {
		isTiedToPlan := c.Batch.IfEpoch != 0 || c.Batch.Within != nil
		if isTiedToPlan && i > 0 {
			changes = changes[:i] // it must start from its own epoch, with nothing before it
			break
		}
		if err := cmp.Or(s.checkEpoch(&c.Batch), s.checkResume(&c.Batch)); err != nil {
			return s.failStep(c, err, now), nil
		}
		if err := w.apply(&c.Batch); err != nil {
			return s.failStep(c, err, now), nil
		}
		if c.Batch.Within != nil {
			if err := checkWithin(&c.Batch, effects(s.Ring, w, nil), 0); err != nil {
				return s.failStep(c, err, now), nil
			}
		}
		if c.Batch.Resume {
			draft.Held = 0
		}
	}
	s.setNodes(draft, w.sorted())
	s.setSettings(draft, w.settings)
	return s.doneStep(draft, changes)
}

// doneStep ends changes as done. It commits their draft, unless that changes nothing.
// A cordon is no part of an epoch, but gets one so that history shows it. So does
// taking over a health check's mark.
func (s *State) doneStep(draft *ring.Delta, changes []Change) (*Step, error) {
	changesCordons := slices.ContainsFunc(changes, func(c Change) bool { return c.Batch.ChangesCordons() })
	anyHalfDone := slices.ContainsFunc(changes, func(c Change) bool { return s.isHalfDone(c.ID) })
	altersOnlyTheHead := changesCordons || anyHalfDone || s.takesOverAMark(changes)
	if s.changesNothing(draft) && !altersOnlyTheHead {
		return s.endStep(changes, change.Done, "", draft.Time), nil
	}
	step, err := s.epochStep(draft, changes)
	if err != nil {
		return nil, err
	}
	s.conclude(step, changes)
	return step, nil
}

func (s *State) changesNothing(draft *ring.Delta) bool {
	sameMembersAndRanges := len(draft.Nodes)+len(draft.Gone)+len(draft.Ranges) == 0
	return sameMembersAndRanges && draft.Settings == nil && draft.Held == s.Ring.Held()
}
