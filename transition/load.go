package transition

import (
	"slices"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// The state machine only hands a given load to placement. Which load that is,
// and when to rebalance, is decided by the package balance, which asks the
// questions in this file.

// PinnedLoad is the load that a plan was made with. A change that carries one
// is placed by it, however the reports have drifted.
type PinnedLoad struct {
	Rates Rates `json:"rates"`
}

// loadFor returns the load by which a group of changes is placed.
func (s *State) loadFor(changes []Change) []float64 {
	// A change with a pinned load has if_epoch, and so is alone in its group.
	if pinned := changes[0].Load; pinned != nil {
		return pinned.Rates.Unpack(s.Ring.Settings().Partitions)
	}
	return s.Load
}

// BalancedByLoad reports whether load has a say in placing the ring.
func (s *State) BalancedByLoad() bool {
	return s.Ring.Settings().BalanceBy == ring.ByLoad && s.Ring.NumNodes() > 0
}

// PlacesByLoad reports whether load decides what a batch would do.
func (s *State) PlacesByLoad(b *change.Batch) bool {
	return s.BalancedByLoad() && b.Layout == nil && s.places(b)
}

// NeedsLoad reports whether the next step may be placed by the state's Load.
func (s *State) NeedsLoad() bool {
	return s.Active == nil && slices.ContainsFunc(s.Open, func(c Change) bool {
		return c.Load == nil && s.PlacesByLoad(&c.Batch)
	})
}

// Busy reports whether a transition runs, or a change is ready to start one.
func (s *State) Busy() bool {
	return s.Active != nil || len(s.queue().ready) > 0
}

// WouldMove returns the fraction of the hash space whose owners a change would
// replace or reorder. It is zero if the change could not start now.
func (s *State) WouldMove(c Change) float64 {
	p, err := s.propose([]Change{c})
	if err != nil || len(p.waits) > 0 {
		return 0
	}
	fraction := 0.0
	for _, rg := range p.ranges {
		if rg.Moving {
			fraction += rg.Fraction()
		}
	}
	return fraction
}
