package transition

import (
	"fmt"
	"slices"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// An urgent change does not wait for the running transition, which may last for hours.
// It interrupts it in one of two ways:
//
//   - Before cutover the transition is undone. Its changes are pending again, and
//     start afresh after the urgent one.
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
	present := situation{epoch: s.Ring.Epoch(), newestChange: s.Open[len(s.Open)-1].ID, openChanges: len(s.Open)}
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

// isUrgent reports whether a batch deals with a member that does not answer, or that
// answers again. Where nodes copy, an interruption throws their copies away, so only
// the forced removal of nodes that are down is worth it.
func (s *State) isUrgent(b *change.Batch) bool {
	if s.rules().phasesAwaitNodes {
		otherParts := *b
		otherParts.Leave = nil
		removesOnlyDownNodes := slices.ContainsFunc(b.Leave, s.ownsRanges) && !slices.ContainsFunc(b.Leave, s.isUp)
		return b.Force && otherParts.Empty() && removesOnlyDownNodes
	}
	reroutes := func(m change.Member) bool { return s.isMember(m.ID) && s.movesRanges(m) }
	movesKeys := slices.ContainsFunc(b.Removals(), s.ownsRanges) || slices.ContainsFunc(b.Update, reroutes)
	return s.skipsOverlap(b) && movesKeys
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
	if !s.mayBeUndone() {
		return nil, nil
	}
	for _, c := range urgent {
		// A join of a node that the urgent change removes has lost its point.
		pointless := filter(s.running(), func(r Change) bool { return anyIn(r.Batch.Arrivals(), setOf(c.Batch.Leave)) })
		step, err := s.abort(pointless, fmt.Sprintf("change %d (%s) goes first", c.ID, c.Summary), now)
		if err != nil {
			return nil, err
		}
		after := s.After(step)
		if after.canRetryAfter(c, s.Active.Changes) && after.canStartFirst(c, now) {
			step.Head.Setbacks = s.setbacksAfterLosing(step.Entry.Took.Transfer)
			return step, nil
		}
	}
	return nil, nil
}

// mayBeUndone reports whether the running transition may be undone for an urgent change.
func (s *State) mayBeUndone() bool {
	return s.Ring.Phase() != ring.Cutover && !slices.ContainsFunc(s.running(), s.mustNotBeUndone)
}

func (s *State) mustNotBeUndone(c Change) bool {
	b := &c.Batch
	if b.IfEpoch != 0 || b.Layout != nil {
		return true // it holds only for the ring that it started from
	}
	if s.rules().phasesAwaitNodes {
		// A removal may be a repair itself. It, or a new number of replicas, may also be
		// refused once the ring has a node less.
		return len(b.Removals()) > 0 || b.Replicas != 0
	}
	// An abort keeps a node's new address. With the old ranges, no nginx config could express it.
	keepsItsEffect := s.placesByReachability() && slices.ContainsFunc(b.Update, change.Member.AffectReachability)
	lost := s.lostBy(c.ID)
	hasLostAWholeOverlap := lost > 0 && lost >= s.Ring.Settings().Overlap
	return keepsItsEffect || hasLostAWholeOverlap
}

// canRetryAfter reports whether those of the undone changes that are still open would
// make sense after an urgent one. A new weight for the node that it removes would not.
func (s *State) canRetryAfter(urgent Change, undone []uint64) bool {
	w := wantedOf(s.Ring)
	if w.apply(&urgent.Batch) != nil {
		return false
	}
	for _, c := range s.Open {
		if slices.Contains(undone, c.ID) && w.apply(&c.Batch) != nil {
			return false
		}
	}
	return w.check() == nil
}

// canStartFirst reports whether a stable ring would take up an urgent change before
// any that is not urgent.
func (s *State) canStartFirst(urgent Change, now time.Time) bool {
	for _, group := range s.groups(s.queue().ready) {
		if slices.ContainsFunc(group, func(c Change) bool { return c.ID == urgent.ID }) {
			step, _, err := s.tryToStart([]Change{urgent}, now)
			return step != nil && err == nil
		}
		first := &group[0].Batch
		if !s.isUrgent(first) && !s.skipsOverlap(first) {
			return false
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
	if slices.ContainsFunc(urgent, func(c Change) bool { return after.canStartFirst(c, now) }) {
		return step, nil
	}
	return nil, nil
}
