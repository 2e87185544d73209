package placement

import (
	"fmt"
	"math"
	"slices"

	"github.com/ringward/ringward/ring"
)

// LoadTolerance is the imbalance up to which load moves nothing.
const LoadTolerance = 1.05

// NodeLoad is the load on the partitions of which a node is the primary.
type NodeLoad struct {
	ID   string
	Load float64
	// Fair is the node's share of all load, by weight.
	Fair float64
}

// Loads says how evenly a ring carries its load.
type Loads struct {
	// Nodes are sorted by id.
	Nodes []NodeLoad
	// Hottest is the highest rate of one partition, which no placement can split.
	Hottest float64
	// Imbalance is the highest ratio of a node's load to the larger of its Fair
	// and Hottest. It is 0 without load.
	Imbalance float64
}

// MeasureLoad adds up the rates of equal partitions by primary. A partition that
// several ranges share, as on a tokens ring, counts for each by its part.
func MeasureLoad(r *ring.Ring, rates []float64) Loads {
	f := newFleet(r.Nodes())
	carried := make([]float64, len(f.nodes))
	for rg := range r.All() {
		readers := rg.Readers(r.Phase())
		if len(readers) == 0 || len(rates) == 0 {
			continue
		}
		v := f.index[readers[0]]
		first, last := ring.Partition(rg.First, len(rates)), ring.Partition(rg.Last, len(rates))
		for p := first; p <= last; p++ {
			part := 1.0
			if p == first || p == last {
				whole := ring.PartitionSpan(p, len(rates))
				part = ring.Span{First: max(whole.First, rg.First), Last: min(whole.Last, rg.Last)}.Fraction() / whole.Fraction()
			}
			carried[v] += float64(part * rates[p])
		}
	}
	return f.loads(carried, rates)
}

func (f *fleet) loads(carried, rates []float64) Loads {
	loads := Loads{Nodes: make([]NodeLoad, len(f.nodes))}
	for _, rate := range rates {
		loads.Hottest = max(loads.Hottest, rate)
	}
	total, weight := sum(rates), sum(f.weights())
	for v := range f.nodes {
		loads.Nodes[v] = NodeLoad{f.nodes[v].ID, carried[v], total * (f.nodes[v].Weight / weight)}
		if carried[v] > 0 {
			loads.Imbalance = max(loads.Imbalance, carried[v]/loads.limit(v))
		}
	}
	return loads
}

func (l Loads) limit(v int) float64 { return max(l.Nodes[v].Fair, l.Hottest) }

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
func (p *plan) balanceLoad(rates, fair []float64) (notes []string) {
	carried := make([]float64, len(p.nodes))
	for first, b := range p.inOrder {
		if len(b.owners) > 0 {
			carried[b.owners[0]] += sum(rates[first:][:b.size])
		}
	}
	before := p.loads(carried, rates)
	if before.Imbalance <= LoadTolerance {
		return nil
	}
	// Reordering may spend the budget on cold partitions where moving a few hot
	// ones would have done.
	var best []shift
	after := before
	for _, reorderFirst := range []bool{true, false} {
		shifts, loads := p.newRelief(rates, fair, before).run(reorderFirst)
		if worthwhile(before, loads) && (best == nil || loads.Imbalance < after.Imbalance) {
			best, after = shifts, loads
		}
		if after.Imbalance <= LoadTolerance || p.replicas == 1 {
			break
		}
	}
	p.apply(best)
	if after.Imbalance > LoadTolerance {
		notes = append(notes, fmt.Sprintf("the busiest node keeps %.2f times the load that it should: "+
			"one rebalance changes under a tenth of the partitions, and gives no node more than twice its share of them", after.Imbalance))
	}
	return notes
}

// worthwhile reports whether an overloaded node gains enough to justify a
// transition, and the busiest gets no worse.
func worthwhile(before, after Loads) bool {
	const gain = 0.01
	for v := range before.Nodes {
		was, is := before.Nodes[v].Load/before.limit(v), after.Nodes[v].Load/before.limit(v)
		if was > LoadTolerance && is <= max(was-gain, LoadTolerance) {
			return after.Imbalance <= before.Imbalance
		}
	}
	return false
}
