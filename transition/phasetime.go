package transition

import (
	"time"

	"github.com/ringward/ringward/ring"
)

// clockTolerance is how far the stored start of a phase may be from the
// leader's own count. It allows for the time that a commit takes.
const clockTolerance = time.Second

// phaseTimer counts the present phase on the leader's monotonic clock. A stored
// time will not do: it was read from a wall clock, which may have been set since,
// or have been another leader's.
type phaseTimer struct {
	entered uint64 // the epoch that began the phase
	// start is moved forward by the time that does not count toward an overlap.
	start time.Time
	// lastSeen is when the machine last looked at a timed ring's phase.
	lastSeen time.Time
}

// countOverlapEvery is how often the machine looks at an overlap. A leader learns when
// an outage ended, but not when it began. So all the time since the last look is lost.
const countOverlapEvery = time.Second

// phaseStart returns from when this leader counts the running transition's present phase.
func (m *Machine) phaseStart(s *State) time.Time {
	now := m.clock.Now
	firstSeen := m.phase.entered != s.Active.Entered
	if s.rules().phasesAwaitNodes {
		// Here a phase's age is only shown, so the stored one stands.
		if firstSeen {
			age := max(now.Sub(s.Active.Since), 0)
			m.phase = phaseTimer{entered: s.Active.Entered, start: now.Add(-age)}
		}
		return m.phase.start
	}
	// An overlap starts again with a new leader, so that no clock can cut it short.
	if firstSeen {
		m.phase = phaseTimer{entered: s.Active.Entered, start: now, lastSeen: now}
	}
	// It stands still during an outage, in which clients may have heard nothing.
	notCounted := min(m.countFrom(m.phase.lastSeen).Sub(m.phase.lastSeen), now.Sub(m.phase.lastSeen))
	m.phase.start = m.phase.start.Add(notCounted)
	m.phase.lastSeen = now
	return m.phase.start
}

// overlapIsOver reports whether a timed ring's present phase has lasted long enough.
func (m *Machine) overlapIsOver(s *State) bool {
	if m.reached(m.phaseStart(s).Add(s.overlap())) {
		return true
	}
	m.WakeBy(m.clock.Now.Add(countOverlapEvery))
	return false
}

// correctPhaseStart returns a step that stores the leader's own count as the start of
// the phase, or nil if the two agree. Statuses, metrics and history go by what is stored.
func (m *Machine) correctPhaseStart(s *State) *Step {
	if s.Active == nil {
		return nil
	}
	age := m.clock.Now.Sub(m.phaseStart(s))
	since := m.clock.Now.UTC().Add(-age)
	if since.Sub(s.Active.Since).Abs() <= clockTolerance {
		return nil
	}
	active := *s.Active
	active.Since = since
	step := &Step{Head: s.Head}
	step.Head.Active = &active
	return step
}

// overlap returns how long a timed ring's present phase lasts.
func (s *State) overlap() time.Duration {
	if s.Active.SkipsOverlap || s.Ring.Phase() == ring.Announce {
		return 0
	}
	return time.Duration(s.Ring.Settings().Overlap)
}
