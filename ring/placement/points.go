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

// pointRanges gives each stretch between sorted points its preference list. Of
// points that share a position, the first comes first.
func (f *fleet) pointRanges(points []point, replicas int) []ring.Range {
	if len(points) == 0 {
		return []ring.Range{{Span: ring.Everything}}
	}
	// A point's list is its own node and all but one of the next point's list.
	// So one lap backwards finds the first list and a second finds the rest,
	// however far a walk would have to go to reach a small zone.
	list := make([]int32, 0, replicas+1)
	for _, pt := range slices.Backward(points) {
		list = f.prefer(list, pt.node, replicas)
	}
	width := len(list)
	lists := make([]int32, len(points)*width)
	for i, pt := range slices.Backward(points) {
		list = f.prefer(list, pt.node, replicas)
		copy(lists[i*width:], list)
	}

	out := f.newOutput(len(points)+1, width)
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

// prefer puts a node at the head of a list. If the list is then too long, the
// last node of its most crowded zones goes.
func (f *fleet) prefer(list []int32, node int32, replicas int) []int32 {
	if at := slices.Index(list, node); at >= 0 {
		list = slices.Delete(list, at, at+1)
	}
	list = slices.Insert(list, 0, node)
	if len(list) <= replicas {
		return list
	}
	drop, most := 0, 0
	for at, v := range list {
		if n := f.inZone(list, f.zone[v]); n >= most {
			drop, most = at, n
		}
	}
	return slices.Delete(list, drop, drop+1)
}
