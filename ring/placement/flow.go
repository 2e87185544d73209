package placement

import "slices"

// flow moves partitions from nodes that have too many to nodes that have too few.
// It solves that as a minimum-cost flow, by the primal-dual method. The graph is
// never built, but read from the blocks as they are edited:
//
//   - The vertices are the ring's nodes. One that has more partitions than it
//     wants is a source of the difference, and one that has fewer is a sink.
//   - There is an edge from u to v for each block in which v could take u's place
//     without spoiling the spread over zones. Its capacity is the block's size.
//   - An edge costs 1 if v must copy the block, less 1 if it spares u a copy.
//   - One more vertex, rounding, lets quotas be rounded another way at no cost.
//     An edge into it rounds a node's quota up, and one out of it rounds a quota down.
//
// A path may pass through other nodes: if c cannot take any partition of a, because
// it has them all already, then a gives one to b, and b gives another to c.
//
// Each vertex has a potential, and an edge is admissible if it costs no more than
// the potential rises along it. The method alternates between a maximum flow over
// the admissible edges (dinic.go) and raising the potential of the vertices that
// this could not reach. So cheaper paths are always used up before dearer ones.
type flow struct {
	*layout
	bounds
	kind flowKind
	// have is the layout's count or its primaries, as the kind says.
	have []int
	// blocksOf has the blocks that each node may give up: its outgoing edges.
	blocksOf  [][]int32
	receivers *receivers
	rounding  int32 // the last vertex, so that all below it are nodes
	potential []int
}

// flowKind says what a flow moves.
type flowKind int

const (
	// ofReplicas moves a place among a partition's owners to another node.
	ofReplicas flowKind = iota
	// ofPrimaries moves the first place from one owner to another. Nothing is copied.
	// Instead, it costs 1 to reorder a block that would otherwise stay as it is.
	ofPrimaries
)

func (l *layout) newFlow(b bounds, kind flowKind) *flow {
	n := len(l.nodes)
	f := &flow{
		layout: l, bounds: b, kind: kind, have: l.count, blocksOf: make([][]int32, n),
		rounding: int32(n), potential: make([]int, n+1),
	}
	if kind == ofPrimaries {
		f.have = l.primaries
	}
	for v := range f.blocksOf {
		f.blocksOf[v] = make([]int32, 0, min(f.have[v], len(l.blocks)*l.replicas/n+8))
	}
	for i := range l.blocks {
		f.addEdges(int32(i))
	}
	return f
}

// run moves partitions until every node has what it wants, or no path can help.
// Given bounds for the primaries, it prefers moves that also meet those.
func (f *flow) run(primaries *bounds) {
	for !f.stopped() {
		f.giveAllDirectly(primaries)
		if f.isBalanced() {
			return
		}
		levels := f.pushMaximumFlow()
		if f.isBalanced() || !f.raisePotentials(levels) {
			return
		}
	}
}

func (f *flow) isBalanced() bool { return slices.Equal(f.have, f.want) }

// raisePotentials raises the potential of every vertex that no source reaches,
// and reports whether that can make another edge admissible.
func (f *flow) raisePotentials(levels []int) bool {
	highestReached := -1
	for v, level := range levels {
		if level != unreached {
			highestReached = max(highestReached, f.potential[v])
		}
	}
	useful := false
	for v, level := range levels {
		if level == unreached {
			useful = useful || f.potential[v] <= highestReached
			f.potential[v]++
		}
	}
	return useful
}

// addEdges lists block i under the owners that may give it up.
func (f *flow) addEdges(i int32) {
	b := &f.blocks[i]
	if b.size == 0 || b.pinned {
		return
	}
	for _, v := range b.owners {
		f.blocksOf[v] = append(f.blocksOf[v], i)
		if f.kind == ofPrimaries {
			return
		}
	}
}

func (f *flow) excess(v int32) int { return f.have[v] - f.want[v] }

// cost is what it costs that v has a place in a block. The edge from u to v costs
// cost(b, v) - cost(b, u).
func (f *flow) cost(b *block, v int32) int {
	var free bool
	if f.kind == ofPrimaries {
		free = b.changing || b.oldOwners[0] == v
	} else {
		free = slices.Contains(b.oldOwners, v)
	}
	if free {
		return 0
	}
	return 1
}

// needNoCopy returns the nodes that can take a place in a block without copying it.
func (f *flow) needNoCopy(b *block) []int32 {
	if f.kind == ofPrimaries {
		return b.owners
	}
	return b.oldOwners
}

// isAdmissible reports whether a block gives an admissible edge from u to v.
func (f *flow) isAdmissible(b *block, u, v int32) bool {
	if v == noNode || v == u || !f.canReceive[v] {
		return false
	}
	if f.cost(b, v)-f.cost(b, u) > f.potential[v]-f.potential[u] {
		return false
	}
	if f.kind == ofPrimaries {
		return slices.Contains(b.owners, v)
	}
	return f.fits(f.vacancyLeftBy(b.owners, u), v)
}

// sinkFor returns a sink to which a block gives an admissible edge from u, or noNode.
func (f *flow) sinkFor(b *block, u int32) int32 {
	for _, v := range f.needNoCopy(b) {
		if v != noNode && f.receivers.need[v] > 0 && f.isAdmissible(b, u, v) {
			return v
		}
	}
	if f.kind == ofPrimaries {
		return noNode
	}
	// A node that is still a sink has had every rise in potential, so all sinks
	// have the same, and any one of them tells whether a copy is admissible.
	if 1-f.cost(b, u) > f.potential[f.receivers.best()]-f.potential[u] {
		return noNode
	}
	return f.receivers.pick(f.vacancyLeftBy(b.owners, u), satisfied)
}

// give moves up to limit of u's partitions, and returns how many it moved. To keep the
// ranges few, it starts with the longest blocks that can go whole, and cuts one only when
// none is left. For each block, to says which node gets some of it and how much at most,
// or answers noNode.
func (f *flow) give(u int32, limit int, to func(*block) (v int32, most int)) (given int) {
	giveBlock := func(i int32) {
		for b := &f.blocks[i]; b.size > 0 && given < limit; b = &f.blocks[i] {
			v, most := to(b)
			if v == noNode {
				return
			}
			n := min(int(b.size), limit-given, most)
			f.addEdges(f.splitOff(i, n, swapped(b.owners, u, v)))
			given += n
			if f.receivers.need[v] > 0 {
				f.receivers.received(v, n)
			}
		}
	}
	for _, mayCut := range []bool{false, true} {
		suits := func(i int32, longerThan int32) bool {
			b := &f.blocks[i]
			if b.size <= longerThan || !mayCut && int(b.size) > limit-given {
				return false
			}
			v, most := to(b)
			return v != noNode && (mayCut || int(b.size) <= most)
		}
		for given < limit {
			longest, size := noBlock, int32(0)
			for _, i := range f.blocksOf[u] {
				if suits(i, size) {
					longest, size = i, f.blocks[i].size
				}
			}
			if longest == noBlock {
				break
			}
			giveBlock(longest)
			// Taking all that are over half as long in the same pass keeps the passes few.
			for _, i := range f.blocksOf[u] {
				if given < limit && suits(i, size/2) {
					giveBlock(i)
				}
			}
		}
	}
	return given
}

// sources yields the nodes that have too many, for as long as any receiver needs more.
func (f *flow) sources(yield func(u int32) bool) {
	for u := range f.rounding {
		if f.receivers.lowestKey() >= satisfied || f.stopped() {
			return
		}
		if f.excess(u) > 0 && !yield(u) {
			return
		}
	}
}

// places says which of a node's places it may give up.
type places int

const (
	anyPlaces places = iota
	firstPlaces
	otherPlaces
)

// giveDirectly has a source give up to most partitions straight to sinks, and returns how many it gave.
func (f *flow) giveDirectly(u int32, most int, which places) int {
	return f.give(u, min(f.excess(u), most), func(b *block) (int32, int) {
		isFirst := b.owners[0] == u
		if which == firstPlaces && !isFirst || which == otherPlaces && isFirst {
			return noNode, 0
		}
		v := f.sinkFor(b, u)
		if v == noNode {
			return noNode, 0
		}
		return v, min(f.receivers.need[v], f.maxRun)
	})
}

// need is how many more a node wants.
func (f *flow) need(v int) int { return f.want[v] - f.have[v] }

// giveAllDirectly uses up the paths of one edge, which is most of any change.
// Given bounds for the primaries, it first makes the moves that join ranges, then moves
// first places to nodes with too few of those, and then prefers to move other places.
func (f *flow) giveAllDirectly(primaries *bounds) {
	f.receivers = f.newReceivers(f.need)
	if f.isBalanced() {
		return
	}
	if primaries == nil {
		for u := range f.sources {
			f.giveDirectly(u, f.excess(u), anyPlaces)
		}
		return
	}
	c := f.coalesce(*primaries)
	rounds := []places{anyPlaces}
	if f.replicas > 1 {
		for _, keep := range [][]int{primaries.high, primaries.low} {
			f.giveFirstPlaces(keep, *primaries)
			c.growAll(true)
		}
		rounds = []places{otherPlaces, anyPlaces}
	}
	for _, which := range rounds {
		for u := range f.sources {
			if f.giveDirectly(u, f.excess(u), which) > 0 {
				// One cut serves two sources, if the next block can give its start.
				c.grow(int32(len(f.blocks)-1), right, true)
			}
		}
	}
}

// giveFirstPlaces moves the first places that each source has above keep to the sinks
// that are below their quota of primaries.
func (f *flow) giveFirstPlaces(keep []int, primaries bounds) {
	exact := newBounds(primaries.quota, 0)
	f.receivers = f.newReceivers(func(v int) int { return min(f.need(v), exact.high[v]-f.primaries[v]) })
	for u := range f.sources {
		f.giveDirectly(u, f.primaries[u]-keep[u], firstPlaces)
	}
	f.receivers = f.newReceivers(f.need)
}
