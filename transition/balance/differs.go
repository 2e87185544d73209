package balance

import (
	"math"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/placement"
)

// A rate has changed if it differs by more than the sum of these two.
const (
	// changeOfNodeLoad is a fraction of the load that the report gives an average node.
	changeOfNodeLoad = 0.02
	// changeDeviations is a number of standard deviations.
	changeDeviations = 6
)

// Differs reports whether r says something that an earlier report did not, and
// so is worth writing to etcd. It does if a node's, a partition's or a key's rate
// has changed, if the reporter became idle or busy, or if it began or ceased to
// send the text of keys.
func (r *Report) Differs(earlier *Report, on *ring.Ring) bool {
	if r.Idle() != earlier.Idle() || r.hasKeyText() != earlier.hasKeyText() {
		return true
	}
	before, after := earlier.breakDown(on), r.breakDown(on)
	nodes := len(after.nodes)
	for id := range before.nodes {
		if _, counted := after.nodes[id]; !counted {
			nodes++
		}
	}
	slack := changeOfNodeLoad * after.total / float64(max(nodes, 1))
	changed := func(a, b float64) bool {
		return math.Abs(a-b) > slack+changeDeviations*deviation(max(a, b), r.Grain)
	}
	return anyChanged(before.nodes, after.nodes, changed) ||
		anyChanged(before.partitions, after.partitions, changed) ||
		anyChanged(before.keys, after.keys, changed)
}

func (r *Report) hasKeyText() bool {
	for _, key := range r.Keys {
		if key.Key != "" {
			return true
		}
	}
	return false
}

// breakdown is a report's load by node, by partition and by the hash of a key.
type breakdown struct {
	total      float64
	nodes      map[string]float64
	partitions map[int]float64
	keys       map[uint64]float64
}

func (r *Report) breakDown(on *ring.Ring) breakdown {
	b := breakdown{nodes: map[string]float64{}, partitions: map[int]float64{}, keys: map[uint64]float64{}}
	partitions := on.Settings().Partitions
	for p, rate := range r.Rates.All(partitions) {
		b.total += rate
		b.partitions[p] += rate
		serving := placement.Serving(on, on.RangeOf(ring.PartitionSpan(p, partitions).First))
		for _, id := range serving {
			b.nodes[id] += rate / float64(len(serving))
		}
	}
	for _, key := range r.Keys {
		b.keys[key.Hash] += key.Rate
	}
	return b
}

// anyChanged takes a rate that one map lacks to be zero.
func anyChanged[K comparable](before, after map[K]float64, changed func(a, b float64) bool) bool {
	for k, rate := range before {
		if changed(rate, after[k]) {
			return true
		}
	}
	for k, rate := range after {
		if _, compared := before[k]; !compared && changed(0, rate) {
			return true
		}
	}
	return false
}
