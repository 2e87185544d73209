package transition

import (
	"fmt"
	"slices"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// A repair does not wait for the running wave, which may last for minutes. It is
// urgent, and interrupts the wave in one of two ways:
//
//   - Before cutover the wave is undone. Its changes are pending again, and go on
//     after the urgent one.
//   - Where that will not do, a timed ring's transition skips the rest of its overlap.
//     One that waits for nodes cannot be hurried, and is left to run.
//
// Both are first tried on a copy of the state. Unless the urgent change can start from
// there, nothing is interrupted, or the transition would be undone over and over.

// situation tells apart the states in which an interruption may turn out differently.
type situation struct {
	epoch, newestChange uint64
	openChanges         int
}

func (s *State) situation() situation {
	return situation{epoch: s.Ring.Epoch(), newestChange: s.Open[len(s.Open)-1].ID, openChanges: len(s.Open)}
}

// interrupt returns the step that clears the way for an urgent change, or nil.
func (m *Machine) interrupt(s *State) (*Step, error) {
	urgent := s.urgentChanges()
	if len(urgent) == 0 {
		return nil, nil
	}
	if _, notYetDown := s.unpublished(); len(notYetDown) > 0 {
		return nil, nil // no transition starts until it is known who is down
	}
	// Trying costs a placement, which is too much for each report of a node.
	present := s.situation()
	if m.notInterrupted == present {
		return nil, nil
	}
	step, err := s.undoFor(urgent, m.clock.Now)
	if step == nil && err == nil && !s.rules().phasesAwaitNodes {
		step, err = s.hurryFor(urgent, m.clock.Now)
	}
	if step == nil && err == nil {
		m.notInterrupted = present
	}
	return step, err
}

// urgentChanges returns the pending changes that may interrupt the running transition.
func (s *State) urgentChanges() (urgent []Change) {
	for c := range s.pending() {
		if s.isUrgent(&c.Batch) && !s.beingAborted(c) {
			urgent = append(urgent, *c)
		}
	}
	return urgent
}

// isUrgent reports whether a batch is a repair that moves keys.
func (s *State) isUrgent(b *change.Batch) bool {
	reroutes := func(m change.Member) bool { return s.isMember(m.ID) && s.movesRanges(m) }
	return s.classOf(b) == repair && (slices.ContainsFunc(b.Removals(), s.ownsRanges) || slices.ContainsFunc(b.Update, reroutes))
}

// ownsRanges reports whether a node is an old or a new owner of any range.
func (s *State) ownsRanges(id string) bool {
	for range s.Index.Of(id) {
		return true
	}
	return false
}

// undoFor returns the step that undoes the running transition for one of the urgent
// changes, or nil if that is not allowed or would help none.
func (s *State) undoFor(urgent []Change, now time.Time) (*Step, error) {
	for _, c := range filter(urgent, s.mayUndoFor) {
		// A join of a node that the urgent change removes has lost its point.
		pointless := filter(s.running(), func(r Change) bool { return anyIn(r.Batch.Arrivals(), setOf(c.Batch.Leave)) })
		step, err := s.abort(pointless, fmt.Sprintf("change %d (%s) goes first", c.ID, c.Summary), now)
		if err != nil {
			return nil, err
		}
		after := s.After(step)
		// Keys go unserved until a failover has run, so it waits for no change that would then fail.
		harmsNone := s.isFailover(&c.Batch) || after.canRetryAfter(c, s.Active.Changes)
		if harmsNone && after.canStartFirst(c, s.Active.Changes, now) {
			step.Head.alterBegun(s.Active.Changes, func(b *Begun) { b.Lost += step.Entry.Took.Transfer })
			return step, nil
		}
	}
	return nil, nil
}

// mayUndoFor reports whether the running wave may be undone for an urgent change.
func (s *State) mayUndoFor(urgent Change) bool {
	running := s.running()
	switch {
	case s.Ring.Phase() == ring.Cutover:
		return false
	case s.isFailover(&urgent.Batch):
		return !s.isFailover(&running[0].Batch)
	}
	return !slices.ContainsFunc(running, s.mustNotBeUndone)
}

func (s *State) mustNotBeUndone(c Change) bool {
	b, settings := &c.Batch, s.Ring.Settings()
	// A node that keeps going down and up must not hold a change back for ever.
	hasLost := func(limit ring.Duration) bool {
		begun := s.BegunOf(c.ID)
		return begun != nil && begun.Lost > 0 && begun.Lost >= limit
	}
	if s.rules().phasesAwaitNodes {
		// A forced change may be refused once the ring has a node less.
		return s.classOf(b) == repair || b.Force || hasLost(settings.PhaseTimeout)
	}
	// An abort keeps a node's new address or up. With the old ranges, no config could express it.
	keepsItsEffect := slices.ContainsFunc(b.Update, s.reroutes)
	// To skip the overlap is better than to run otherwise than planned.
	isExact := b.IfEpoch != 0 || b.Layout != nil
	return keepsItsEffect || isExact || hasLost(settings.Overlap)
}

// canRetryAfter reports whether those of the undone changes that are still open would
// make sense after an urgent one. A new weight for the node that it removes would not.
func (s *State) canRetryAfter(urgent Change, undone []uint64) bool {
	w := wantedOf(s.Ring)
	if w.apply(&urgent.Batch) != nil {
		return false
	}
	for c := range s.changes() {
		if slices.Contains(undone, c.ID) && w.apply(&c.Batch) != nil {
			return false
		}
	}
	return s.AnyHalfDone() || w.check() == nil // an heir may share its tokens with a member that is leaving
}

// canStartFirst reports whether a stable ring would take up an urgent change before
// any that is no repair, and before those that were undone for it.
func (s *State) canStartFirst(urgent Change, undone []uint64, now time.Time) bool {
	// A leave may have been a repair only for as long as the undone wave's newcomer was a member.
	for _, c := range slices.Concat(s.groups(s.queue().ready)...) {
		if slices.Contains(undone, c.ID) || s.classOf(&c.Batch) != repair {
			return false
		}
		if c.ID == urgent.ID {
			step, _, err := s.tryToStart([]Change{urgent}, now)
			return step != nil && err == nil
		}
	}
	return false
}

// hurryFor returns the step that ends a timed ring's phase and has the transition skip
// the rest of its overlap, or nil if no urgent change could start afterwards.
func (s *State) hurryFor(urgent []Change, now time.Time) (*Step, error) {
	step, err := s.advance(now)
	if err != nil {
		return nil, err
	}
	if step.Head.Active != nil {
		step.Head.Active.SkipsOverlap = true
	}
	after := s.After(step)
	for after.Active != nil {
		next, err := after.advance(now)
		if err != nil {
			return nil, err
		}
		after = after.After(next)
	}
	if slices.ContainsFunc(urgent, func(c Change) bool { return after.canStartFirst(c, nil, now) }) {
		return step, nil
	}
	return nil, nil
}
