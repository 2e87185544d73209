package transition

import (
	"fmt"
	"slices"
	"time"

	"github.com/ringward/ringward/ring/change"
)

// blockedNodes returns the incoming nodes, sorted, whose stores take no forwarded writes.
// One that has finished copying counts too, since it gets writes until cutover.
func (b *barrier) blockedNodes() (ids []string) {
	for id, p := range b.participants {
		if p.serving && p.blocked {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// abortForBlocked gives a transition up without waiting for phase_timeout, since the
// writes to its ranges fail for as long as it runs.
func (s *State) abortForBlocked(ids []string, now time.Time) (*Step, error) {
	why := fmt.Sprintf("node %s held up writes: its store took no forwarded write and made no progress for %s",
		change.Some(ids), s.Ring.Settings().LeaseTTL)
	return s.abort(s.runningToBlame(ids), why, now)
}

// runningToBlame returns the running changes that name any of these nodes. If none
// does it returns them all, since a new attempt would meet the same nodes.
func (s *State) runningToBlame(ids []string) []Change {
	if named := s.runningThatName(ids); len(named) > 0 {
		return named
	}
	return s.running()
}
