package placement

import (
	"math"
	"slices"

	"github.com/ringward/ringward/ring"
)

// point is a node's place on a circle. It owns the hashes after the point
// before it, up to and including its position.
type point struct {
	position uint64
	node     int32 // index into the wanted nodes
}

// pointRanges gives the hashes up to each of the sorted points their owners: the
// first distinct nodes from that point onward, spread over the zones. Points that
// share a position are met in the order given.
func (ns *nodeSet) pointRanges(points []point, replicas int) []ring.Range {
	if len(points) == 0 {
		return []ring.Range{{Span: ring.Everything}}
	}
	// A point's list of owners is its own node, followed by all but one of the next
	// point's list. So one lap backwards finds the first point's list, and a second
	// lap finds the others. Walking forwards from each point instead could take a
	// whole lap each time, to reach a zone that has few points.
	list := make([]int32, 0, replicas+1)
	for _, pt := range slices.Backward(points) {
		list = ns.putFirst(list, pt.node, replicas)
	}
	width := len(list)
	lists := make([]int32, len(points)*width)
	for i, pt := range slices.Backward(points) {
		list = ns.putFirst(list, pt.node, replicas)
		copy(lists[i*width:], list)
	}

	out := ns.newRangeBuilder(len(points)+1, width)
	for i, pt := range points {
		if i == 0 || pt.position != points[i-1].position {
			out.add(pt.position, lists[i*width:][:width])
		}
	}
	if points[len(points)-1].position != math.MaxUint64 {
		out.add(math.MaxUint64, list)
	}
	return out.ranges
}

// putFirst puts a node at the head of a list. If the list is then too long, the
// last node of its zones with the most nodes in it goes.
func (ns *nodeSet) putFirst(list []int32, node int32, replicas int) []int32 {
	if at := slices.Index(list, node); at >= 0 {
		list = slices.Delete(list, at, at+1)
	}
	list = slices.Insert(list, 0, node)
	if len(list) <= replicas {
		return list
	}
	drop, most := 0, 0
	for at, v := range list {
		if n := ns.countInZone(list, ns.zone[v]); n >= most {
			drop, most = at, n
		}
	}
	return slices.Delete(list, drop, drop+1)
}
