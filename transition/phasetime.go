package transition

import "time"

// clockTolerance is how far the stored beginning of a phase may be from the
// leader's own count. It allows for the time that a commit takes.
const clockTolerance = time.Second

// phaseTimer counts the present phase on the leader's monotonic clock. A stored
// time will not do: it was read from a wall clock, which may have been set since,
// or have been another leader's.
type phaseTimer struct {
	entered uint64
	began   time.Time
}

// phaseBegan returns from when this leader counts the running transition's present phase.
func (m *Machine) phaseBegan(s *State) time.Time {
	now := m.clock.Now
	if !s.Ring.Settings().Leased() {
		// An overlap starts again with a new leader, so that no clock can cut it short.
		// It also starts again after an outage, in which clients may have heard nothing.
		if m.phase.entered != s.Active.Entered {
			m.phase = phaseTimer{entered: s.Active.Entered, began: now}
		}
		return m.counted(m.phase.began)
	}
	// Here a phase's age is only shown, so the stored one stands.
	if m.phase.entered != s.Active.Entered {
		age := max(now.Sub(s.Active.Since), 0)
		m.phase = phaseTimer{entered: s.Active.Entered, began: now.Add(-age)}
	}
	return m.phase.began
}

// retime returns a step that stores the leader's own count as the beginning of the
// phase, or nil if the two agree. Statuses, metrics and history go by what is stored.
func (m *Machine) retime(s *State) *Step {
	if s.Active == nil {
		return nil
	}
	age := m.clock.Now.Sub(m.phaseBegan(s))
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
