package transition

import (
	"slices"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// class says how soon a change gets its next wave. The lowest goes first.
type class int

const (
	// repair deals with members that do not answer, or answer again. It interrupts the
	// running wave, and goes on while the ring is paused.
	repair class = iota
	// drain takes the ranges off members that are up.
	drain
	// join gives ranges to new nodes, or follows new weights, zones, tokens or replicas.
	join
	// balancing only evens the ring out.
	balancing
)

// mostOvertakers is how many later changes may go before one of the next class.
const mostOvertakers = 100

func (s *State) classOf(b *change.Batch) class {
	otherThanRebalance := *b
	otherThanRebalance.Rebalance = false
	otherThanRebalance.Uncordon = nil
	switch {
	case s.isRepair(b) || onlyRelocates(*b):
		return repair
	case b.Force || len(b.Leave)+len(b.Replace)+len(b.Drain) > 0:
		return drain
	case otherThanRebalance.Empty():
		return balancing
	}
	return join
}

func (s *State) isRepair(b *change.Batch) bool {
	if !s.rules().phasesAwaitNodes {
		return s.skipsOverlap(b)
	}
	if b.Stopping != "" {
		return true // the node is about to go, and its ranges would be failed over then
	}
	removed := filter(b.Removals(), s.isMember)
	isLost := func(id string) bool { return !s.isUp(id) || s.isBeingRebuilt(id) }
	if len(removed) == 0 || countFunc(removed, isLost) < len(removed) {
		return false
	}
	if b.Force || s.isFailover(b) {
		return true
	}
	// With no member to copy to, a leave repairs nothing, and does best to go with a join.
	hasReceivers := len(b.Replace) > 0 || s.Ring.NumNodes()-len(s.DownNodes()) >= s.Ring.Settings().Replicas
	// What is left of a replacement has its heir in Join.
	otherParts := *b
	otherParts.Join = filter(b.Join, func(m change.Member) bool { return m.AffectPlacement() || !s.isNewcomer(m.ID) })
	return hasReceivers && onlyTakesRangesAway(otherParts)
}

// isBeingRebuilt reports whether a member is copying its ranges to a new disk.
func (s *State) isBeingRebuilt(id string) bool {
	n, _ := s.Ring.Node(id)
	return n.State == ring.Joining && slices.ContainsFunc(s.running(), func(c Change) bool { return c.Batch.Rebuilds(id) })
}

// turnOf orders changes by class and age: the lowest goes first. Ids rise by one with
// each change, so only so many later ones get ahead of a change, and none waits for ever.
func (s *State) turnOf(c *Change) uint64 {
	return c.ID + mostOvertakers*uint64(s.classOf(&c.Batch))
}
