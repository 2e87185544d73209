package transition

import (
	"cmp"
	"fmt"
	"time"

	"github.com/ringward/ringward/ring/change"
)

// Clock is the time as a leader knows it. Deadlines are counted between these
// times and never from a stored one, so that they go by the monotonic clock.
type Clock struct {
	Now time.Time
	// UninterruptedSince is since when this leader has led, in touch with etcd
	// and without being paused. Time before that counts toward no deadline, except
	// for the part of an overlap that the machine has counted already.
	UninterruptedSince time.Time
}

// Machine drives one ring. It remembers only when it first saw things, so a
// new leader starts with a new one and loses nothing but its deadlines.
type Machine struct {
	clock Clock
	wake  time.Time

	phase      phaseTimer
	progress   progressTimer
	batching   batchTimer
	upkeep     upkeepTimers
	relocation relocationTimer
	// notInterrupted is when urgent changes were last found unable to go first.
	notInterrupted situation
	// notGivenUp is when a stalled wave was last found to hold up nothing else.
	notGivenUp stall
	// leftOutSince is by the epoch that left nodes out, and absentSince by the change that waits for one.
	leftOutSince, absentSince map[uint64]time.Time
}

// Next returns the step to store, or nil. With nil, the machine has nothing to
// do until the state changes or Wake has come.
func (m *Machine) Next(s *State, clock Clock) (*Step, error) {
	step, err := m.next(s, clock)
	if step != nil {
		s.recordCordons(step)
	}
	return step, err
}

func (m *Machine) next(s *State, clock Clock) (*Step, error) {
	m.clock = clock
	m.wake = time.Time{}
	now := clock.Now
	if step := m.correctPhaseStart(s); step != nil {
		return step, nil
	}

	// After the coordinator was away, a missing lease says little about a node
	// until the node has had the time to get another.
	up, down := s.unpublished()
	unsureWhoIsDown := len(down) > 0 && !m.steadyForALease(s)
	if unsureWhoIsDown {
		down = nil
	}
	if len(up)+len(down) > 0 {
		return s.publish(up, down, now)
	}
	if step, err := m.reviewFleet(s); step != nil || err != nil {
		return step, err
	}
	if step := m.recordFailures(s); step != nil {
		return step, nil
	}
	if step := s.cancelPending(now); step != nil {
		return step, nil
	}
	paced, err := s.setPace(now)
	if paced != nil || err != nil {
		return paced, err
	}
	if s.Ring.Held() != 0 {
		// Such a ring grants no lease until those from before the restore have run out.
		if s.rules().servingEndsWithLease && !m.steadyForALease(s) {
			return nil, nil
		}
		if s.confirmedByNodes() && m.reached(s.earliestEndOfHold(clock.UninterruptedSince)) {
			return s.endHold(now)
		}
	}

	if step := cmp.Or(m.readmit(s, false), m.giveUpOnAbsent(s)); step != nil {
		return step, nil
	}

	q := s.queue()
	m.batching.observe(s, q.ready, now)
	switch {
	case q.withdrawn != nil:
		why := fmt.Sprintf("withdrawn by change %d, which removes the node", q.withdrawnBy)
		return s.endStep([]Change{*q.withdrawn}, change.Aborted, why, now), nil
	case len(q.instant) > 0:
		return s.applyInstant(q.instant, now)
	case s.Active != nil:
		return m.drive(s)
	case unsureWhoIsDown:
		return nil, nil
	case len(q.ready) > 0 && !m.reached(m.batching.startAt()):
		return nil, nil
	}
	if step := s.start(&q, now); step != nil {
		return step, nil
	}
	return m.readmit(s, true), nil
}

// Wake returns when to call Next or Upkeep again if nothing changes, or zero for never.
func (m *Machine) Wake() time.Time { return m.wake }

// WakeBy makes Wake no later than t, until the next call of Next. Zero asks for nothing.
func (m *Machine) WakeBy(t time.Time) { m.reached(t) }

// reached reports whether it is t yet, and otherwise asks to be woken then.
func (m *Machine) reached(t time.Time) bool {
	if !m.clock.Now.Before(t) {
		return true
	}
	if m.wake.IsZero() || t.Before(m.wake) {
		m.wake = t
	}
	return false
}

// countFrom returns from when a deadline counts, for something first seen at t.
func (m *Machine) countFrom(t time.Time) time.Time {
	if t.Before(m.clock.UninterruptedSince) {
		return m.clock.UninterruptedSince
	}
	return t
}

// steadyForALease reports whether this leader has been steady for a whole lease_ttl.
func (m *Machine) steadyForALease(s *State) bool {
	return m.reached(m.clock.UninterruptedSince.Add(time.Duration(s.Ring.Settings().LeaseTTL)))
}

// cancelPending ends a pending change that somebody has aborted, or that has lost its point.
func (s *State) cancelPending(now time.Time) *Step {
	for c := range s.pending() {
		if c.Abort != "" {
			return s.endStep([]Change{*c}, change.Aborted, "aborted by "+c.Abort, now)
		}
		if why := s.whyGiveUp(c); why != "" {
			return s.endStep([]Change{*c}, change.Aborted, why, now)
		}
	}
	return nil
}
