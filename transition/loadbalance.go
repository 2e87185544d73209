package transition

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/placement"
)

// The balancer looks at the load once a period, and counts time in looks.
const (
	// LoadLife is how many periods a report counts for.
	LoadLife = 6
	// lasting is how long a node must be overloaded. It exceeds LoadLife, so
	// that the last word of a dead reporter moves nothing.
	lasting = 12
	// missed is how long a reporter is waited for that had over weighty of the load.
	missed, weighty = 120, 0.05
	// The budget is a part of the hash space. A rebalance costs what it moves or
	// reorders, but at least leastCost, which limits how many there are.
	leastCost, mostCost = 0.025, 0.1
	fullBudget, refill  = 2 * mostCost, mostCost / 720
)

// balancer is what a leader has seen of a ring's load.
type balancer struct {
	looked time.Time
	epoch  uint64
	// strains are the nodes that have been overloaded at every recent look, and
	// smoothed the rates over those looks.
	strains  map[string]strain
	smoothed []float64
	// awaited has the looks for which each weighty reporter is still expected.
	awaited map[string]int
	// spent is the part of fullBudget that is used up.
	spent float64
	// held is why the present overload was last left alone.
	held string
}

// strain sums a node's excess load, and how much that changed from look to look.
type strain struct {
	looks                int
	last, excess, jitter float64
}

// LoadDue reports whether it is time to call Balance, and otherwise asks to be
// woken then. Call it when Next has returned nil.
func (m *Machine) LoadDue(s *State, period time.Duration) bool {
	b := &m.balancer
	if !s.byLoad() {
		b.strains, b.smoothed = nil, nil
		return false
	}
	if !m.reached(b.looked.Add(period)) {
		return false
	}
	if b.looked.IsZero() {
		b.spent = fullBudget - mostCost // the last leader may have spent more
	}
	if b.looked.Before(m.clock.Steady) {
		b.strains = nil
	}
	b.looked = m.clock.Now
	m.reached(b.looked.Add(period))
	return true
}

// Balance takes one look at the load. It returns a rebalance to submit as
// Coordinator, or else any reason for holding back that Overloaded cannot know.
func (m *Machine) Balance(s *State, sample LoadSample) (*Change, string) {
	b := &m.balancer
	b.spent = max(b.spent-refill, 0)
	over, _ := s.Overloaded(sample)
	if missing := b.miss(s.Ring, sample); len(missing) > 0 {
		b.strains = nil
		return nil, "waiting for " + change.Some(missing) + ", which reported much of the load and has stopped"
	}
	lasted := b.track(s.Ring.Epoch(), over, sample.Rates)
	if len(lasted) == 0 {
		return nil, b.held
	}
	b.strains = nil // whatever comes of it, the next try is as long away
	imbalance := placement.MeasureLoad(s.Ring, b.smoothed).Imbalance
	c := &Change{Load: pin(b.smoothed), Batch: change.Batch{
		Rebalance: true, IfEpoch: s.Ring.Epoch(),
		Reason: fmt.Sprintf("node %.300s stayed overloaded, at an imbalance of %.2f", change.Some(lasted), imbalance),
	}}
	cost := s.changing(c)
	if cost == 0 {
		b.held = "node " + change.Some(lasted) + " is overloaded, and no move within the rules would help"
		return nil, b.held
	}
	if cost = min(max(cost, leastCost), mostCost); b.spent+cost > fullBudget {
		b.held = "node " + change.Some(lasted) + " is overloaded, and the budget for movement is used up for now"
		return nil, b.held
	}
	b.spent += cost
	return c, ""
}

// Overloaded returns by how much each node exceeds its tolerated load, if an
// automatic rebalance could act on that, and says how things stand.
func (s *State) Overloaded(sample LoadSample) (excess map[string]float64, why string) {
	switch down, silent := s.down(), s.unreported(sample); {
	case s.Ring.Settings().Placement != ring.Balanced:
		return nil, fmt.Sprintf("a %s ring is never moved by load: change weights instead", s.Ring.Settings().Placement)
	case s.Ring.Settings().BalanceBy != ring.ByLoad:
		return nil, "load moves nothing, since balance_by is space"
	case sample.Rates == nil:
		return nil, "no load is reported"
	case s.Ring.Held() != 0:
		return nil, "waiting for the restored ring to be released"
	case s.Active != nil || len(s.survey().ready) > 0:
		return nil, "waiting for a change to end"
	case len(down) > 0:
		return nil, "waiting for node " + change.Some(down) + " to come back or be removed"
	case len(silent) > 0:
		return nil, "waiting for node " + change.Some(silent) + " to report its load"
	}
	loads, excess := placement.MeasureLoad(s.Ring, sample.Rates), map[string]float64{}
	for v, n := range loads.Nodes {
		if over := n.Load - placement.LoadTolerance*loads.Limit(v); over > 4*chance(n.Load, sample.grain) {
			excess[n.ID] = over
		}
	}
	switch {
	case len(excess) > 0:
		return excess, "node " + change.Some(slices.Sorted(maps.Keys(excess))) + " is overloaded; if that lasts, the ring is rebalanced"
	case loads.Imbalance > placement.LoadTolerance:
		return nil, "too few requests are counted to tell the imbalance from chance"
	}
	return nil, "the load is as even as the partitions allow"
}

// miss returns the weighty reporters that have stopped lately. Members are not
// among them where unreported keeps track.
func (b *balancer) miss(r *ring.Ring, sample LoadSample) (missing []string) {
	awaited := map[string]int{}
	for id, left := range b.awaited {
		if _, reports := sample.Reporters[id]; !reports && left > 0 && sample.Rates != nil {
			awaited[id], missing = left-1, append(missing, id)
		}
	}
	for id, rate := range sample.Reporters {
		if _, member := r.Node(id); rate > weighty*sample.Total && (!member || !r.Settings().Leased()) {
			awaited[id] = missed
		}
	}
	b.awaited = awaited
	slices.Sort(missing)
	return missing
}

// track returns the nodes whose excess has lasted, and stands out from its own noise.
func (b *balancer) track(epoch uint64, excess map[string]float64, rates []float64) (lasted []string) {
	before := b.strains
	if epoch != b.epoch || len(excess) == 0 {
		before, b.held = nil, ""
	}
	b.epoch, b.strains = epoch, make(map[string]strain, len(excess))
	for id, over := range excess {
		st := before[id]
		if st.looks > 0 {
			st.jitter += math.Abs(over - st.last)
		}
		st.looks, st.last, st.excess = st.looks+1, over, st.excess+over
		if b.strains[id] = st; st.looks >= lasting && st.excess > 2*st.jitter {
			lasted = append(lasted, id)
		}
	}
	switch {
	case len(excess) == 0:
		b.smoothed = nil
	case len(before) == 0:
		b.smoothed = slices.Clone(rates)
	default:
		for p, rate := range rates {
			b.smoothed[p] += (rate - b.smoothed[p]) / 4
		}
	}
	slices.Sort(lasted)
	return lasted
}

// changing returns the part of the hash space that a change would move or reorder now.
func (s *State) changing(c *Change) (part float64) {
	p, err := s.propose([]Change{*c})
	if err != nil || len(p.waits) > 0 {
		return 0
	}
	for _, rg := range p.ranges {
		if rg.Moving {
			part += rg.Fraction()
		}
	}
	return part
}
