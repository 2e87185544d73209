package placement

import (
	"math/bits"
	"slices"
)

// receivers picks the node that gets partitions next. The one that has received
// the smallest fraction of its need comes first, so that all fill at the same pace.
type receivers struct {
	*picker
	layout *layout
	// need is how many more partitions each node should get. It is negative for
	// a node that has too many.
	need, initialNeed []int
}

// satisfied is the lowest key of a node that needs nothing more. Nodes that need
// partitions have keys from 0 to 1.
const satisfied = 2

func (l *layout) newReceivers(need func(v int) int) *receivers {
	r := &receivers{layout: l, need: make([]int, len(l.nodes))}
	for v := range r.need {
		r.need[v] = need(v)
	}
	r.initialNeed = slices.Clone(r.need)
	r.picker = l.newPicker(r.keyOf)
	return r
}

func (r *receivers) keyOf(v int32) float64 {
	need, initial := r.need[v], r.initialNeed[v]
	switch {
	case !r.layout.canReceive[v]:
		return infinity
	case need <= 0:
		return satisfied + float64(-need)/r.layout.nodes[v].Weight
	}
	// Nodes that always came one after the other would own all their partitions
	// together. So a hash of the node and its need adds up to one run of jitter.
	const steps = 1 << 10 // for each partition
	high, low := bits.Mul64(uint64(v+1)*0x9e3779b97f4a7c15, uint64(need)*0xbf58476d1ce4e5b9+1)
	jitter := (high ^ low) % uint64(min(need, r.layout.maxRun)*steps)
	return (float64(initial-need) + float64(jitter)/steps) / float64(initial)
}

// received notes that v was given n partitions.
func (r *receivers) received(v int32, n int) {
	r.need[v] -= n
	r.setKey(v, r.keyOf(v))
}

// lost notes that n partitions were taken from v.
func (r *receivers) lost(v int32, n int) {
	r.initialNeed[v] = max(r.initialNeed[v], r.need[v]+n)
	r.received(v, -n)
}
