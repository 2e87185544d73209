package balance

import (
	"fmt"
	"maps"
	"slices"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/placement"
	"github.com/ringward/ringward/transition"
)

// overloadDeviations is how many standard deviations a node's excess must pass
// to be more than chance.
const overloadDeviations = 4

// Overloaded returns, by node, how far its load exceeds what is tolerated. It
// returns none while an automatic rebalance could not act on them. Either way
// it says in words how things stand.
func Overloaded(s *transition.State, sample Sample) (excess map[string]float64, why string) {
	if why := whyNoRebalance(s, sample); why != "" {
		return nil, why
	}
	loads := placement.MeasureLoad(s.Ring, sample.Rates, s.Cordons.Drained()...)
	excess = map[string]float64{}
	for i, n := range loads.Nodes {
		over := n.Load - placement.LoadTolerance*loads.Limit(i)
		if over > overloadDeviations*deviation(n.Load, sample.grain) {
			excess[n.ID] = over
		}
	}
	switch {
	case len(excess) > 0:
		return excess, change.AboutNodes(slices.Sorted(maps.Keys(excess)), "{is} overloaded; if that lasts, the ring is rebalanced")
	case loads.Imbalance > placement.LoadTolerance:
		return nil, "too few requests are counted to tell the imbalance from chance"
	}
	return nil, "the load is as even as the partitions allow"
}

// whyNoRebalance says what rules out an automatic rebalance however uneven the
// load is, or returns "".
func whyNoRebalance(s *transition.State, sample Sample) string {
	settings := s.Ring.Settings()
	switch {
	case settings.Placement != ring.Balanced:
		return fmt.Sprintf("a %s ring is never moved by load: change weights instead", settings.Placement)
	case settings.BalanceBy != ring.ByLoad:
		return "load moves nothing, since balance_by is space"
	case sample.Rates == nil:
		return "no load is reported"
	case s.Ring.Held() != 0:
		return "waiting for the restored ring to be released"
	case s.Busy():
		return "waiting for a change to end"
	}
	if down := s.DownNodes(); len(down) > 0 {
		return "waiting for node " + change.Some(down) + " to come back or be removed"
	}
	if silent := sample.silentNodes(s.Ring); len(silent) > 0 {
		return "waiting for node " + change.Some(silent) + " to report its load"
	}
	return ""
}
