package balance

import (
	"slices"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/transition"
)

// WithLoad returns the state with the Load that its open changes are placed by.
func WithLoad(s *transition.State, sample Sample) *transition.State {
	loaded := *s
	loaded.Load = sample.completeRates(s.Ring)
	if slices.ContainsFunc(s.Open, isRequestedRebalance) {
		loaded.Load = sample.Rates
	}
	return &loaded
}

// isRequestedRebalance reports whether somebody asked for a rebalance. It goes
// by whatever is reported, since without load it would do nothing.
func isRequestedRebalance(c transition.Change) bool {
	return c.Batch.Rebalance && c.By != transition.Coordinator
}

// completeRates returns the sample's rates, or nil if a node's report is
// missing. That node would look idle, and be given more than its share.
func (s Sample) completeRates(r *ring.Ring) []float64 {
	if len(s.silentNodes(r)) > 0 {
		return nil
	}
	return s.Rates
}

// Plan is State.Plan under a load. It also returns the load that the change must
// carry to do exactly as planned.
func Plan(s *transition.State, b change.Batch, sample Sample) (change.Plan, *transition.PinnedLoad, error) {
	rates := sample.completeRates(s.Ring)
	if b.Rebalance {
		rates = sample.Rates
	}
	// Packing rounds the rates, so the plan goes by what the change will unpack.
	pinned := pin(rates)
	loaded := *s
	loaded.Load = pinned.Rates.Unpack(s.Ring.Settings().Partitions)
	plan, err := loaded.Plan(b)

	silent := sample.silentNodes(s.Ring)
	switch {
	case sample.Rates == nil:
		plan.Notes = append(plan.Notes, "no load is reported, so none is taken into account")
	case len(silent) > 0 && b.Rebalance:
		plan.Notes = append(plan.Notes, change.AboutNodes(silent, "{has} not reported {its} load, and {is} taken to be idle"))
	case len(silent) > 0:
		plan.Notes = append(plan.Notes, change.AboutNodes(silent, "{has} not reported {its} load, so none is taken into account"))
	}
	return plan, pinned, err
}

func pin(rates []float64) *transition.PinnedLoad {
	return &transition.PinnedLoad{Rates: transition.PackRates(slices.All(rates))}
}
