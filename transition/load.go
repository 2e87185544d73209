package transition

import (
	"slices"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// PinnedLoad is the load that a plan was made with. A change that carries one
// is placed by it, however the reports have drifted.
type PinnedLoad struct {
	Rates Rates `json:"rates"`
}

func pin(rates []float64) *PinnedLoad { return &PinnedLoad{PackRates(slices.All(rates))} }

// loadFor returns the load by which a group of changes is placed.
func (s *State) loadFor(changes []Change) []float64 {
	if pinned := changes[0].Load; pinned != nil { // it has if_epoch, and so goes alone
		return pinned.Rates.unpack(s.Ring.Settings().Partitions)
	}
	return s.Load
}

func (s *State) byLoad() bool {
	return s.Ring.Settings().BalanceBy == ring.ByLoad && s.Ring.NumNodes() > 0
}

// PlacesByLoad reports whether load decides what a batch would do.
func (s *State) PlacesByLoad(b *change.Batch) bool {
	return s.byLoad() && b.Layout == nil && s.places(b)
}

// AwaitsLoad reports whether the next step may be placed by the present load.
func (s *State) AwaitsLoad() bool {
	return s.Active == nil && slices.ContainsFunc(s.Open, func(c Change) bool { return c.Load == nil && s.PlacesByLoad(&c.Batch) })
}

// WithLoad returns the state with its Load set for its open changes.
func (s *State) WithLoad(sample LoadSample) *State {
	asked := slices.ContainsFunc(s.Open, func(c Change) bool { return c.Batch.Rebalance && c.By != Coordinator })
	next := *s
	next.Load = s.usable(sample, asked)
	return &next
}

// PlanWithLoad is Plan under a load. It also returns what the change must carry
// to do exactly as planned.
func (s *State) PlanWithLoad(b change.Batch, sample LoadSample) (change.Plan, *PinnedLoad, error) {
	pinned, loaded := pin(s.usable(sample, b.Rebalance)), *s
	loaded.Load = pinned.Rates.unpack(s.Ring.Settings().Partitions)
	plan, err := loaded.Plan(b)
	switch silent := s.unreported(sample); {
	case sample.Rates == nil:
		plan.Notes = append(plan.Notes, "no load is reported, so none is taken into account")
	case len(silent) > 0 && b.Rebalance:
		plan.Notes = append(plan.Notes, "node "+change.Some(silent)+" has not reported its load, and is taken to be idle")
	case len(silent) > 0:
		plan.Notes = append(plan.Notes, "node "+change.Some(silent)+" has not reported its load, so none is taken into account")
	}
	return plan, pinned, err
}

// usable returns a sample's rates, unless a node that is missing from it would
// look idle and be given more. Whoever asks for a rebalance gets what there is.
func (s *State) usable(sample LoadSample, asked bool) []float64 {
	if !asked && len(s.unreported(sample)) > 0 {
		return nil
	}
	return sample.Rates
}

// unreported returns the nodes that are up and have no report, where nodes count for themselves.
func (s *State) unreported(sample LoadSample) (silent []string) {
	counting := false
	for _, n := range s.Ring.Nodes() {
		_, reports := sample.Reporters[n.ID]
		if counting = counting || reports; !reports && n.Up {
			silent = append(silent, n.ID)
		}
	}
	if !counting || !s.Ring.Settings().Leased() {
		return nil
	}
	return silent
}
