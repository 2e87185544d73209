package placement

import (
	"slices"

	"github.com/ringward/ringward/ring"
)

// rangeBuilder collects a target's ranges in order, and joins neighbours that
// have the same owners.
type rangeBuilder struct {
	nodes  []ring.Node
	ranges []ring.Range
	// ids backs the Owners of all ranges, which saves an allocation for each.
	ids        []string
	lastOwners []int32
}

func (ns *nodeSet) newRangeBuilder(ranges, replicas int) *rangeBuilder {
	return &rangeBuilder{nodes: ns.nodes, ranges: make([]ring.Range, 0, ranges), ids: make([]string, 0, ranges*replicas)}
}

// add gives owners the hashes that follow those already added, up to last.
func (b *rangeBuilder) add(last uint64, owners []int32) {
	span := ring.Span{Last: last}
	if len(b.ranges) > 0 {
		previous := &b.ranges[len(b.ranges)-1]
		if slices.Equal(b.lastOwners, owners) {
			previous.Last = last
			return
		}
		span.First = previous.Last + 1
	}
	start := len(b.ids)
	for _, v := range owners {
		b.ids = append(b.ids, b.nodes[v].ID)
	}
	b.ranges = append(b.ranges, ring.Range{Span: span, Owners: slices.Clip(b.ids[start:])})
	b.lastOwners = append(b.lastOwners[:0], owners...)
}
