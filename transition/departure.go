package transition

import (
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// Departure remembers a former member, so that it may be told to drop its data.
// A node that the ring has never known is told no such thing.
type Departure struct {
	ID      string `json:"id"`
	Storage string `json:"storage_id,omitempty"`
	// Removed is false for a node whose join was aborted.
	Removed bool `json:"removed,omitempty"`
}

// maxDeparted is how many former members a ring remembers.
const maxDeparted = ring.MaxNodes

// departures returns the state's departures with those of a draft added, or nil if
// the draft adds none. outcome is how the changes behind the draft end: Done or Aborted.
func (s *State) departures(draft *ring.Delta, outcome change.State) []Departure {
	if len(draft.Gone) == 0 || !s.rules().protectsData {
		return nil
	}
	gone := setOf(draft.Gone)
	var list []Departure
	// A node that was once removed still counts as that after an aborted attempt to join again.
	removedBefore := map[string]bool{}
	for _, d := range s.Departed {
		if gone[d.ID] {
			removedBefore[d.ID] = d.Removed
		} else {
			list = append(list, d)
		}
	}
	for _, id := range draft.Gone {
		n, _ := s.Ring.Node(id)
		list = append(list, Departure{ID: id, Storage: n.Storage, Removed: outcome == change.Done || removedBefore[id]})
	}
	return list[max(0, len(list)-maxDeparted):]
}
