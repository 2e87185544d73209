package transition

import (
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// advance ends the present phase.
func (s *State) advance(now time.Time) (*Step, error) {
	if s.Ring.Phase() == ring.Cutover {
		return s.complete(now)
	}
	draft := s.Ring.Draft(now)
	if s.Ring.Phase() == ring.Announce {
		draft.Phase = ring.Transfer
	} else {
		draft.Phase = ring.Cutover
	}
	draft.Ranges = s.movingRangesAt(draft.Epoch)
	step, err := s.phaseStep(draft)
	if err != nil {
		return nil, err
	}
	active := *s.Active
	active.Entered = draft.Epoch
	active.Since = draft.Time
	active.Took = step.Entry.Took
	if s.Ring.Phase() == ring.Transfer {
		active.Bytes = s.bytesCopied()
	}
	step.Head.Active = &active
	return step, nil
}

// complete gives the moving ranges to their new owners. After the last wave, the changes end.
func (s *State) complete(now time.Time) (*Step, error) {
	if s.Active.More {
		return s.finishWave(func(ring.Range) bool { return false }, now)
	}
	step, err := s.phaseStep(s.draftCompleted(s.afterCompletion(), now))
	if err != nil {
		return nil, err
	}
	step.Head.Active = nil
	step.Head.DownWhenPlaced = s.Active.DownWhenPlaced
	step.Head.Corrections = s.correctionsOfPending()
	if s.isTakenBack(s.Active.Changes[0]) {
		step.Head.Before = s.beforeWithWave() // other changes may be taken back after these
	}
	s.conclude(step, s.running())
	step.dropTargets(s.running())
	if time.Duration(step.Entry.Took.Transfer) < trialTime {
		step.Head.CopiesTakeLong = false
	}
	return step, nil
}

// finishWave gives the moving ranges to their new owners, except for those that stay. The changes go on.
func (s *State) finishWave(stays func(ring.Range) bool, now time.Time) (*Step, error) {
	var moved, all float64
	draft := s.draftStable(func(rg ring.Range) []string {
		all += rg.Fraction()
		if stays(rg) {
			return rg.Owners
		}
		moved += rg.Fraction()
		return rg.Next
	}, now)
	w := s.afterWave()
	s.setNodes(draft, w.sorted())
	s.setSettings(draft, w.settings)
	step, err := s.phaseStep(draft)
	if err != nil {
		return nil, err
	}
	step.Entry.Moved *= moved / all
	step.Entry.Unfinished = true
	step.Head.Active = nil
	step.Head.Corrections = s.correctionsOfPending()
	step.Head.Before = s.beforeWithWave()
	step.Head.alterBegun(s.Active.Changes, func(b *Begun) {
		b.Waves++
		b.WaveEnded = step.Ring.Time()
		b.Finished += step.Entry.Moved
		b.Bytes += s.Active.Bytes
		b.Took = b.Took.Plus(step.Entry.Took)
		b.Lost = 0
		if len(s.LeftOut) == 0 {
			b.Blocks = 0
		}
	})
	return step, nil
}

// abort gives the moving ranges back to their old owners. The blamed changes
// are given up, and the others are pending again.
func (s *State) abort(blamed []Change, why string, now time.Time) (*Step, error) {
	draft := s.draftAborted(s.afterAbort(), now)
	step, err := s.phaseStep(draft)
	if err != nil {
		return nil, err
	}
	step.Head.Active = nil
	step.Head.Corrections = append(s.correctionsOfPending(), s.correctionsOfRunning()...)
	step.Departed = s.departures(draft, change.Aborted)
	step.Entry.Aborted = why
	s.giveUp(step, blamed, Ending{State: change.Aborted, Why: why}, draft.Time)
	step.Entry.Unfinished = len(step.Ended) == 0 && step.Entry.Wave > 1
	return step, nil
}

// draftCompleted drafts the stable epoch in which the moving ranges have their
// new owners, and the ring has these members and settings.
func (s *State) draftCompleted(w *wanted, now time.Time) *ring.Delta {
	draft := s.draftStable(func(rg ring.Range) []string { return rg.Next }, now)
	s.setNodes(draft, w.sorted())
	s.setSettings(draft, w.settings)
	return draft
}

// draftAborted drafts the stable epoch in which the moving ranges have their
// old owners, and the ring has these members.
func (s *State) draftAborted(w *wanted, now time.Time) *ring.Delta {
	draft := s.draftStable(func(rg ring.Range) []string { return rg.Owners }, now)
	s.setNodes(draft, w.sorted())
	return draft
}

// draftStable drafts a stable epoch, with the owners that ownersOf chooses for each moving range.
func (s *State) draftStable(ownersOf func(ring.Range) []string, now time.Time) *ring.Delta {
	draft := s.Ring.Draft(now)
	draft.Phase = ring.Stable
	draft.Ranges = s.movingRangesAt(draft.Epoch)
	for i, rg := range draft.Ranges {
		draft.Ranges[i] = ring.Range{Span: rg.Span, Version: rg.Version, Owners: ownersOf(rg)}
	}
	s.absorbNeighbours(draft.Ranges)
	return draft
}

// movingRangesAt returns a copy of the moving ranges, with an epoch as their version.
func (s *State) movingRangesAt(epoch uint64) ring.Ranges {
	// The index would keep a second list of them, and a timed ring needs it for nothing else.
	ranges := make(ring.Ranges, 0, s.Ring.NumMoving())
	for rg := range s.Ring.All() {
		if rg.Moving {
			rg.Version = epoch
			ranges = append(ranges, rg)
		}
	}
	return ranges
}

// phaseStep is epochStep for the epoch that follows the transition's present phase.
// Its history entry says how long that phase lasted.
func (s *State) phaseStep(draft *ring.Delta) (*Step, error) {
	step, err := s.epochStep(draft, s.running())
	if err != nil {
		return nil, err
	}
	entry := &step.Entry
	entry.Began = s.Active.Began
	entry.Wave = s.Active.Wave
	entry.Moved = s.Active.Moved
	entry.Took = s.Active.Took
	lasted := ring.Duration(max(draft.Time.Sub(s.Active.Since), 0))
	switch s.Ring.Phase() {
	case ring.Announce:
		entry.Took.Announce = lasted
	case ring.Transfer:
		entry.Took.Transfer = lasted
	default:
		entry.Took.Cutover = lasted
	}
	return step, nil
}
