package transition

import (
	"slices"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// heldUpAfter is how long a change may wait with no progress before it counts as held up.
const heldUpAfter = 20 * time.Second

// heldUp says why an open change needs attention, or returns nil. That is so at once if it
// waits for a member that is down. It is never so while it only waits as it is meant to: for
// its turn, for an overlap, or for the end of a pause.
func (s *State) heldUp(status *change.Status, now time.Time) *change.HeldUp {
	waits := status.WaitingOn
	if len(waits) == 0 || waits[0] == waitForUnpause || waits[0].Behind != 0 || !waits[0].Until.IsZero() {
		return nil
	}
	idle := ring.Duration(max(now.Sub(status.Asked), 0).Truncate(time.Second))
	if status.Progress != nil {
		idle = status.Progress.Idle
	}
	worst := slices.IndexFunc(waits, func(w change.Wait) bool { return s.isMember(w.Node) && !s.isUp(w.Node) })
	if worst < 0 && time.Duration(idle) < heldUpAfter {
		return nil
	}
	return &change.HeldUp{Title: heldUpTitle(status), Wait: waits[max(worst, 0)], For: idle}
}

func heldUpTitle(status *change.Status) string {
	switch {
	case status.State == change.Pending:
		return "Cannot start"
	case status.Phase == "":
		return "Held up between waves"
	}
	return "Held up in " + string(status.Phase)
}
