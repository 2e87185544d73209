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
	return readers[:numServing(r, len(readers))]
}

// numServing is how many of a range's owners are asked. On a shared ring a caller
// asks them all, and each counts the request. Elsewhere it asks the first.
func numServing(r *ring.Ring, owners int) int {
	if r.Settings().Handoff == ring.Shared {
		return owners
	}
	return min(owners, 1)
}

// MeasureLoad adds up the rates of equal partitions by the nodes that serve them.
// A partition that several ranges share, as on a tokens ring, counts for each by its part.
// Drained nodes should serve nothing, so the others' fair shares are that much larger.
func MeasureLoad(r *ring.Ring, rates []float64, drained ...string) Loads {
	ns := newNodeSet(r.Nodes())
	for _, v := range ns.appendWanted(nil, drained) {
		ns.nodes[v].Weight = math.SmallestNonzeroFloat32 // quotas cannot scale a zero
	}
	load, mostServing := make([]float64, len(ns.nodes)), 1
	for rg := range r.All() {
		ids, rate := Serving(r, rg), rateOf(rg.Span, rates)
		for _, id := range ids {
			load[ns.index[id]] += rate / float64(len(ids))
		}
		mostServing = max(mostServing, len(ids))
	}
	return ns.loads(load, rates, mostServing)
}

// rateOf returns the rate of a span, taking load to be even within each partition.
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

// loads compares each node's load with its fair share.
func (ns *nodeSet) loads(load, rates []float64, serving int) Loads {
	loads := Loads{Nodes: make([]NodeLoad, len(ns.nodes)), Serving: serving}
	if len(rates) > 0 {
		loads.Hottest = slices.Max(rates) / float64(serving)
	}
	shares := ns.weights()
	if serving > 1 {
		shares = ns.fairQuotas(1, serving)
	}
	total, all := sum(rates), sum(shares)
	for v := range ns.nodes {
		loads.Nodes[v] = NodeLoad{ns.nodes[v].ID, load[v], total * (shares[v] / all)}
		if load[v] > 0 {
			loads.Imbalance = max(loads.Imbalance, load[v]/loads.Limit(v))
		}
	}
	return loads
}

func checkLoad(rates []float64, partitions int) error {
	if len(rates) != partitions {
		return fmt.Errorf("the load has %d rates, and the ring %d partitions", len(rates), partitions)
	}
	total := sum(rates)
	if math.IsNaN(total) || math.IsInf(total, 0) || slices.Min(rates) < 0 {
		return fmt.Errorf("rates must be finite and not negative; the lowest is %v and the total %v", slices.Min(rates), total)
	}
	return nil
}

// maxPartitions is the most partitions that balancing by load may leave on a node:
// twice its quota. It bounds the disk that cold data takes.
func maxPartitions(quota float64) int {
	return max(int(2*quota+epsilon), int(math.Ceil(quota-epsilon)))
}

// inheritedQuotas keep what earlier moves for load did: each node stays as far
// above or below its fair quota as it is. primaryBias does the same for primaries.
func (l *layout) inheritedQuotas(req Request, fair []float64) (quotas, primaryBias []float64) {
	primaryBias = noBias(len(fair))
	// A member that is drained, or was until now, does not make the others uneven.
	holders := slices.DeleteFunc(req.Ring.Nodes(), func(n ring.Node) bool {
		v := l.find(n.ID)
		return req.Ring.Share(n.ID) == 0 && (v == noNode || !l.isClosed(v))
	})
	if len(holders) == 0 {
		return fair, primaryBias
	}
	present := newLayout(Request{Ring: req.Ring, Replicas: req.Ring.Settings().Replicas}, newNodeSet(holders), false)
	presentFair := present.fairQuotas(present.partitions, present.replicas)
	// A difference that is only rounding is not inherited, or it would add up from
	// change to change.
	countsAreFair := newBounds(presentFair, 0).contain(present.oldCount)
	presentQuotas := slices.Clone(presentFair)
	if !countsAreFair {
		for u, count := range present.oldCount {
			presentQuotas[u] = float64(count)
		}
	}
	fairPrimaries := present.primaryQuotas(presentQuotas, noBias(len(presentFair)))
	primariesAreFair := newBounds(fairPrimaries, primarySlack).contain(present.oldPrimaries)

	weights := slices.Clone(fair)
	for u, count := range present.oldCount {
		v := l.findOrHeir(present.nodes[u].ID, req.Heirs)
		if v == noNode || count == 0 {
			continue
		}
		weights[v] = fair[v] * (float64(count) / presentFair[u])
		if !primariesAreFair {
			primaryBias[v] = float64(present.oldPrimaries[u]*present.replicas) / float64(count)
		}
	}
	if countsAreFair {
		return fair, primaryBias
	}
	limits := make([]float64, len(fair))
	for v := range limits {
		limits[v] = float64(min(maxPartitions(fair[v]), l.partitions))
	}
	return l.quotas(weights, limits, l.partitions, l.replicas), primaryBias
}
