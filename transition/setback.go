package transition

import "github.com/ringward/ringward/ring"

// Setback is how much overlap a change has sat through in transitions that were undone
// for urgent changes. Once that is a whole overlap, the change is not undone again. So
// a node that keeps going down and up cannot hold it back for ever.
type Setback struct {
	Change uint64        `json:"change"`
	Lost   ring.Duration `json:"lost"`
}

// lostBy returns a change's setback.
func (s *State) lostBy(id uint64) ring.Duration {
	for _, setback := range s.Setbacks {
		if setback.Change == id {
			return setback.Lost
		}
	}
	return 0
}

// setbacksOfPending returns the stored setbacks whose changes are pending.
func (s *State) setbacksOfPending() []Setback {
	return filter(s.Setbacks, func(setback Setback) bool { return s.isPending(setback.Change) })
}

// setbacksAfterLosing returns the setbacks once the running changes have lost some more overlap.
func (s *State) setbacksAfterLosing(overlap ring.Duration) []Setback {
	setbacks := s.setbacksOfPending()
	if s.rules().phasesAwaitNodes {
		return setbacks // each interruption removes a node there, so they come to an end
	}
	for _, id := range s.Active.Changes {
		setbacks = append(setbacks, Setback{Change: id, Lost: s.lostBy(id) + overlap})
	}
	return setbacks
}
