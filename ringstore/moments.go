package ringstore

import "github.com/ringward/ringward/ring/change"

// An epoch has the time that its leader's clock showed, and clocks get set back.
// So a history is a series of runs, within each of which time never falls.

// storedEntry is a line of history as it is stored.
type storedEntry struct {
	change.Entry
	// Run is the first epoch of this one's run, or zero in a ring's first run.
	Run uint64 `json:"run,omitempty"`
}
