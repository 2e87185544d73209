package transition

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// blockedNodes returns the incoming nodes, sorted, that say they cannot go on. One that has
// finished copying counts too, since it gets forwarded writes until cutover.
func (b *barrier) blockedNodes() (ids []string) {
	for id, p := range b.participants {
		if p.serving && p.blocked && !b.s.isHeirOfLastResort(id) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// isHeirOfLastResort reports whether the running wave is a failover that went to a node
// although that was left out. To undo it would only start the same wave again.
func (s *State) isHeirOfLastResort(id string) bool {
	return s.isLeftOut(id) && s.isFailover(&s.running()[0].Batch)
}

// anotherHeirCanJoin reports whether a change is ready that adds a node which is not left out.
func (s *State) anotherHeirCanJoin() bool {
	canInherit := func(id string) bool { return !s.isMember(id) && !s.isLeftOut(id) }
	return slices.ContainsFunc(s.queue().ready, func(c Change) bool {
		return slices.ContainsFunc(c.Batch.Arrivals(), canInherit) && s.pausedChangeUndoneBy([]Change{c}) == 0
	})
}

// abortForBlocked gives a wave up without waiting for phase_timeout, since the writes to
// its ranges fail for as long as it runs. The nodes are tried again after longer and longer
// pauses, until those add up to about phase_timeout.
func (s *State) abortForBlocked(ids []string, now time.Time) (*Step, error) {
	settings := s.Ring.Settings()
	var waits []change.Wait
	for _, id := range ids {
		waits = append(waits, waitFor(id, s.whyBlocked(id)))
	}
	pause := s.patience(s.mostOfRunning(func(b *Begun) int { return b.Blocks }))
	var blamed []Change
	if 2*pause > time.Duration(settings.PhaseTimeout) {
		blamed = s.runningToBlame(ids)
	}
	step, err := s.abort(blamed, reasonsOf(waits), now)
	if err != nil {
		return nil, err
	}
	step.Head.alterBegun(s.Active.Changes, func(b *Begun) { b.Blocks++ })
	s.leaveOut(step, waits, LeftOut{For: ring.Duration(min(pause, time.Duration(settings.PhaseTimeout))), HoldsUpWrites: true})
	return step, nil
}

// whyBlocked goes on from "node ID".
func (s *State) whyBlocked(id string) string {
	settings := s.Ring.Settings()
	cause := s.Leases[id].Report.Error
	if settings.Handoff != ring.Exclusive {
		return "held up the move: " + cmp.Or(cause, "it reports that it is blocked")
	}
	return "held up writes: " + cmp.Or(cause, fmt.Sprintf("its store took no forwarded write and made no progress for %s", settings.LeaseTTL))
}

// runningToBlame returns the running changes that name any of these nodes. If none
// does it returns them all, since a new attempt would meet the same nodes.
func (s *State) runningToBlame(ids []string) []Change {
	if named := s.runningThatName(ids); len(named) > 0 {
		return named
	}
	return s.running()
}
