package placement

import (
	"fmt"
	"math"
	"slices"

	"github.com/ringward/ringward/ring"
)

// LoadTolerance is the imbalance up to which load moves nothing.
const LoadTolerance = 1.05

// NodeLoad is the load that a node serves.
type NodeLoad struct {
	ID   string
	Load float64
	// Fair is the node's share of all load, by weight. Where every owner serves,
	// zones and replicas limit it as they do the node's quota.
	Fair float64
}

// Loads says how evenly a ring carries its load.
type Loads struct {
	// Nodes are sorted by id.
	Nodes []NodeLoad
	// Serving is how many owners share a partition's rate.
	Serving int
	// Hottest is what one owner serves of the hottest partition, which no placement can split.
	Hottest float64
	// Imbalance is the highest ratio of a node's load to its Limit. It is 0 without load.
	Imbalance float64
}

// Limit is the load that Nodes[v] should stay within.
func (l Loads) Limit(v int) float64 { return max(l.Nodes[v].Fair, l.Hottest) }

// Serving returns the nodes that each serve an equal part of a range's load.
func Serving(r *ring.Ring, rg ring.Range) []string {
	readers := rg.Readers(r.Phase())
	return readers[:serving(r, len(readers))]
}

// serving is how many of a range's owners are asked. On a shared ring a caller
// asks them all, and each counts the request. Elsewhere it asks the first.
func serving(r *ring.Ring, owners int) int {
	if r.Settings().Handoff == ring.Shared {
		return owners
	}
	return min(owners, 1)
}

// MeasureLoad adds up the rates of equal partitions by the nodes that serve them.
// A partition that several ranges share, as on a tokens ring, counts for each by its part.
func MeasureLoad(r *ring.Ring, rates []float64) Loads {
	f := newFleet(r.Nodes())
	carried, most := make([]float64, len(f.nodes)), 1
	for rg := range r.All() {
		ids, rate := Serving(r, rg), rateOf(rg.Span, rates)
		for _, id := range ids {
			carried[f.index[id]] += rate / float64(len(ids))
		}
		most = max(most, len(ids))
	}
	return f.loads(carried, rates, most)
}

func rateOf(span ring.Span, rates []float64) (rate float64) {
	if len(rates) == 0 {
		return 0
	}
	first, last := ring.Partition(span.First, len(rates)), ring.Partition(span.Last, len(rates))
	for p := first; p <= last; p++ {
		part := 1.0
		if p == first || p == last {
			whole := ring.PartitionSpan(p, len(rates))
			part = ring.Span{First: max(whole.First, span.First), Last: min(whole.Last, span.Last)}.Fraction() / whole.Fraction()
		}
		rate += float64(part * rates[p])
	}
	return rate
}

func (f *fleet) loads(carried, rates []float64, serving int) Loads {
	loads := Loads{Nodes: make([]NodeLoad, len(f.nodes)), Serving: serving}
	if len(rates) > 0 {
		loads.Hottest = slices.Max(rates) / float64(serving)
	}
	shares := f.weights()
	if serving > 1 {
		shares = f.fairQuotas(1, serving)
	}
	total, all := sum(rates), sum(shares)
	for v := range f.nodes {
		loads.Nodes[v] = NodeLoad{f.nodes[v].ID, carried[v], total * (shares[v] / all)}
		if carried[v] > 0 {
			loads.Imbalance = max(loads.Imbalance, carried[v]/loads.Limit(v))
		}
	}
	return loads
}

func checkLoad(rates []float64, partitions int) error {
	if len(rates) != partitions {
		return fmt.Errorf("the load has %d rates, and the ring %d partitions", len(rates), partitions)
	}
	if total := sum(rates); math.IsNaN(total) || math.IsInf(total, 0) || slices.Min(rates) < 0 {
		return fmt.Errorf("rates must be finite and not negative; the lowest is %v and the total %v", slices.Min(rates), total)
	}
	return nil
}

// shareCap is the most partitions that load may bring a node to. It bounds the
// disk that cold data takes.
func shareCap(quota float64) int { return max(int(2*quota+noise), int(math.Ceil(quota-noise))) }

// inheritedQuotas keep what earlier moves for load did: each node stays as far
// above or below its fair quota as it is. lean does the same for primaries.
func (p *plan) inheritedQuotas(req Request, fair []float64) (quotas, lean []float64) {
	lean = slices.Repeat([]float64{1}, len(fair))
	if req.Ring.NumNodes() == 0 {
		return fair, lean
	}
	old := newPlan(Request{Ring: req.Ring, Replicas: req.Ring.Settings().Replicas}, newFleet(req.Ring.Nodes()), false)
	oldFair := old.fairQuotas(old.partitions, old.replicas)
	// Rounding is not inherited, or it would add up from change to change.
	evenCounts := newBounds(oldFair, 0).hold(old.held)
	evenLeads := newBounds(old.primaryQuotas(old.held, slices.Repeat([]float64{1}, len(oldFair))), 1).hold(old.led)

	weights, limits := slices.Clone(fair), make([]float64, len(fair))
	for u := range old.nodes {
		v := p.find(old.nodes[u].ID)
		if v == nobody {
			v = p.find(req.Heirs[old.nodes[u].ID])
		}
		if v == nobody || old.held[u] == 0 {
			continue
		}
		weights[v] = fair[v] * (float64(old.held[u]) / oldFair[u])
		if !evenLeads {
			lean[v] = float64(old.led[u]*old.replicas) / float64(old.held[u])
		}
	}
	if evenCounts {
		return fair, lean
	}
	for v := range limits {
		limits[v] = float64(min(shareCap(fair[v]), p.partitions))
	}
	return p.quotas(weights, limits, p.partitions, p.replicas), lean
}

// balanceLoad relieves the busiest nodes, and says so if that was not enough.
func (p *plan) balanceLoad(req Request, fair []float64) (notes []string) {
	b := p.newBurden(req.Load, serving(req.Ring, p.replicas), fair)
	if b.before.Imbalance <= LoadTolerance {
		return nil
	}
	shifts, after := b.bestRelief()
	p.apply(shifts)
	if after.Imbalance > LoadTolerance {
		notes = append(notes, fmt.Sprintf("the busiest node keeps %.2f times the load that it should: "+
			"one rebalance changes under a tenth of the partitions, and gives no node more than twice its share of them", after.Imbalance))
	}
	return notes
}
