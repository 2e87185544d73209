package transition

import (
	"slices"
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
	if draft.Phase = ring.Cutover; s.Ring.Phase() == ring.Announce {
		draft.Phase = ring.Transfer
	}
	draft.Ranges = s.touch(draft.Epoch, func(rg ring.Range) ring.Range { return rg })
	step, err := s.sealPhase(draft)
	if err != nil {
		return nil, err
	}
	t := *s.Active
	t.Entered, t.Since, t.Took = draft.Epoch, draft.Time, step.Entry.Took
	step.Head.Active = &t
	return step, nil
}

// complete gives the moving ranges to their new owners.
func (s *State) complete(now time.Time) (*Step, error) {
	draft := s.draftCompleted(s.completed(), now)
	step, err := s.sealPhase(draft)
	if err != nil {
		return nil, err
	}
	step.Head, step.Departed = Head{Skewed: s.Active.Skewed, Corrections: s.corrections(false)}, s.departures(draft, true)
	return step.ending(s.running(), change.Done, ""), nil
}

// abort gives the moving ranges back to their old owners. The blamed changes
// end, and the others are pending again.
func (s *State) abort(blamed []Change, why string, now time.Time) (*Step, error) {
	draft := s.draftAborted(s.reverted(), now)
	step, err := s.sealPhase(draft)
	if err != nil {
		return nil, err
	}
	step.Head, step.Departed = Head{Skewed: s.Skewed, Corrections: s.corrections(true)}, s.departures(draft, false)
	step.Entry.Aborted = why
	return step.ending(blamed, change.Aborted, why), nil
}

// draftCompleted drafts the stable epoch in which the moving ranges have their
// new owners, and the ring has these members and settings.
func (s *State) draftCompleted(w *wanted, now time.Time) *ring.Delta {
	draft := s.Ring.Draft(now)
	s.settle(draft, func(rg ring.Range) []string { return rg.Next })
	s.setNodes(draft, w.sorted())
	s.setSettings(draft, w.settings)
	return draft
}

// draftAborted drafts the stable epoch in which the moving ranges have their
// old owners, and the ring has these members.
func (s *State) draftAborted(w *wanted, now time.Time) *ring.Delta {
	draft := s.Ring.Draft(now)
	s.settle(draft, func(rg ring.Range) []string { return rg.Owners })
	s.setNodes(draft, w.sorted())
	return draft
}

func (s *State) touch(epoch uint64, alter func(ring.Range) ring.Range) ring.Ranges {
	// The index would keep a second list of them, and a timed ring needs it for nothing else.
	ranges := make(ring.Ranges, 0, s.Ring.NumMoving())
	for rg := range s.Ring.All() {
		if rg.Moving {
			rg = alter(rg)
			rg.Version = epoch
			ranges = append(ranges, rg)
		}
	}
	return ranges
}

// settle makes a draft stable, with the owners that pick chooses for each moving range.
func (s *State) settle(draft *ring.Delta, pick func(ring.Range) []string) {
	draft.Phase = ring.Stable
	draft.Ranges = s.touch(draft.Epoch, func(rg ring.Range) ring.Range { return ring.Range{Span: rg.Span, Owners: pick(rg)} })
	if s.Ring.Settings().Placement == ring.Balanced {
		return // it never has more ranges than partitions
	}
	// Elsewhere the cut at a removed token would stay for ever, so a range
	// absorbs neighbours that have its owners. They take its higher version.
	for i := range draft.Ranges {
		rg := &draft.Ranges[i]
		same := func(other ring.Range) bool { return !other.Moving && slices.Equal(other.Owners, rg.Owners) }
		if before := s.Ring.RangeOf(rg.First - 1); rg.First > 0 && same(before) && (i == 0 || draft.Ranges[i-1].Last < before.First) {
			rg.First = before.First
		}
		if after := s.Ring.RangeOf(rg.Last + 1); rg.Last < ring.Everything.Last && same(after) {
			rg.Last = after.Last
		}
	}
}

// sealPhase seals the epoch that follows the present phase of the transition.
func (s *State) sealPhase(draft *ring.Delta) (*Step, error) {
	step, err := s.seal(draft, s.running())
	if err != nil {
		return nil, err
	}
	t, e := s.Active, &step.Entry
	e.Began, e.Moved, e.Took = t.Began, t.Moved, t.Took
	lasted := ring.Duration(max(draft.Time.Sub(t.Since), 0))
	switch s.Ring.Phase() {
	case ring.Announce:
		e.Took.Announce = lasted
	case ring.Transfer:
		e.Took.Transfer = lasted
	default:
		e.Took.Cutover = lasted
	}
	return step, nil
}
