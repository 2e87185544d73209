package placement

import "slices"

// The levels of vertices that are on no path from a source to a sink.
const (
	unreached = -1
	deadEnd   = -2
)

// levelGraph is one round of Dinic's maximum-flow algorithm, over the admissible
// edges of a flow. A breadth-first search gives each vertex a level, which is its
// distance from the sources. Depth-first searches then use up the paths that go
// one level further with each edge.
type levelGraph struct {
	*flow
	level []int
	// nextBlock is where in blocksOf each node's search goes on. The blocks before
	// it lead nowhere.
	nextBlock []int
	// noSinkNext marks the vertices that have no edge to a sink.
	noSinkNext []bool
	// byLevel caches nodesAt.
	byLevel map[int]*picker
}

// pushMaximumFlow moves partitions until no source can reach a sink over
// admissible edges. It returns the levels at that point.
func (f *flow) pushMaximumFlow() []int {
	for {
		n := len(f.potential)
		g := &levelGraph{
			flow: f, level: slices.Repeat([]int{unreached}, n), nextBlock: make([]int, n), noSinkNext: make([]bool, n),
			byLevel: map[int]*picker{},
		}
		if !g.assignLevels() {
			return g.level
		}
		levels := slices.Clone(g.level) // before dead ends are marked
		if !g.pushAllPaths() {
			return levels
		}
	}
}

// assignLevels is the breadth-first search. It reports whether it reached a sink.
func (g *levelGraph) assignLevels() (reachedSink bool) {
	var queue []int32
	for u := range g.rounding {
		if g.excess(u) > 0 {
			g.level[u] = 0
			queue = append(queue, u)
		}
	}
	for at := 0; at < len(queue) && !g.stopped(); at++ {
		u := queue[at]
		g.visitNeighbours(u, unreached, func(v int32) bool {
			g.setLevel(v, g.level[u]+1)
			queue = append(queue, v)
			if v != g.rounding && g.receivers.need[v] > 0 {
				reachedSink = true
			}
			return true
		})
	}
	return reachedSink
}

// pushAllPaths reports whether any partition arrived at a sink.
func (g *levelGraph) pushAllPaths() (arrived bool) {
	clear(g.nextBlock)
	for u := range g.rounding {
		for g.level[u] == 0 && g.excess(u) > 0 && !g.stopped() {
			path := g.findPath(u)
			if path == nil || !g.push(path) {
				break
			}
			arrived = true
		}
	}
	return arrived
}

// findPath is the depth-first search. It returns a path from u to a sink, with
// the sink first, or nil.
func (g *levelGraph) findPath(u int32) (path []int32) {
	if g.stopped() {
		return nil
	}
	if !g.noSinkNext[u] {
		if sink := g.sinkNextTo(u); sink != noNode {
			return []int32{sink, u}
		}
		g.noSinkNext[u] = true
	}
	g.visitNeighbours(u, g.level[u]+1, func(v int32) bool {
		path = g.findPath(v)
		if path == nil {
			g.setLevel(v, deadEnd)
			return true
		}
		path = append(path, u)
		return false
	})
	return path
}

func (g *levelGraph) setLevel(v int32, level int) {
	if nodes := g.byLevel[g.level[v]]; nodes != nil && v != g.rounding {
		nodes.setKey(v, infinity)
	}
	g.level[v] = level
}

// nodesAt ranks the nodes of a level by potential, the highest first, since the
// most edges to those are admissible.
func (g *levelGraph) nodesAt(level int) *picker {
	if g.byLevel[level] == nil {
		g.byLevel[level] = g.newPicker(func(v int32) float64 {
			if !g.canReceive[v] || g.level[v] != level {
				return infinity
			}
			return -float64(g.potential[v])
		})
	}
	return g.byLevel[level]
}

// visitNeighbours visits the vertices of a level to which u has an admissible
// edge. visit must either take the vertex off that level, or return false to stop.
func (g *levelGraph) visitNeighbours(u int32, level int, visit func(v int32) bool) {
	if u == g.rounding {
		for v := range g.rounding {
			if g.level[v] == level && g.mayRoundDown(v) && !visit(v) {
				return
			}
		}
		return
	}
	// Nearly every node could copy a block, so those are found by a picker and not
	// tried one by one.
	var copiers *picker
	if g.kind == ofReplicas {
		copiers = g.nodesAt(level)
	}
	for ; g.nextBlock[u] < len(g.blocksOf[u]); g.nextBlock[u]++ {
		b := &g.blocks[g.blocksOf[u][g.nextBlock[u]]]
		if b.size == 0 {
			continue
		}
		for _, v := range g.needNoCopy(b) {
			if v != noNode && g.level[v] == level && g.isAdmissible(b, u, v) && !visit(v) {
				return
			}
		}
		// A node whose key is below this has enough potential to pay for a copy.
		limit := float64(g.cost(b, u) - g.potential[u])
		for copiers != nil && copiers.lowestKey() < limit {
			v := copiers.pick(g.vacancyLeftBy(b.owners, u), limit)
			if v == noNode {
				break
			}
			if !visit(v) {
				return
			}
		}
	}
	if g.level[g.rounding] == level && g.mayRoundUp(u) {
		visit(g.rounding)
	}
}

// mayRoundUp reports whether there is an admissible edge from u to rounding.
func (f *flow) mayRoundUp(u int32) bool {
	return f.want[u] < f.high[u] && f.potential[f.rounding] >= f.potential[u]
}

// mayRoundDown reports whether there is an admissible edge from rounding to v.
func (f *flow) mayRoundDown(v int32) bool {
	return f.want[v] > f.low[v] && f.potential[v] >= f.potential[f.rounding]
}

// sinkNextTo returns a sink to which u has an admissible edge, or noNode.
func (f *flow) sinkNextTo(u int32) int32 {
	if u == f.rounding {
		for v := range f.rounding {
			if f.receivers.need[v] > 0 && f.mayRoundDown(v) {
				return v
			}
		}
		return noNode
	}
	for _, i := range f.blocksOf[u] {
		b := &f.blocks[i]
		if b.size == 0 {
			continue
		}
		if v := f.sinkFor(b, u); v != noNode {
			return v
		}
	}
	return noNode
}

// push sends as many partitions along a path as all its edges can carry, and
// reports whether any arrived. The path has its sink first.
func (f *flow) push(path []int32) bool {
	sink, source := path[0], path[len(path)-1]
	n := min(f.excess(source), f.receivers.need[sink])
	for at := 1; at < len(path); at++ {
		n = f.capacity(path[at], path[at-1], n)
	}
	for at := len(path) - 1; at > 0 && n > 0; at-- {
		u, v := path[at], path[at-1]
		switch {
		case v == f.rounding:
			f.want[u] += n
		case u == f.rounding:
			f.want[v] -= n
			if v == sink {
				f.receivers.received(v, n)
			}
		default:
			n = f.give(u, n, func(b *block) (int32, int) {
				if f.isAdmissible(b, u, v) {
					return v, f.partitions
				}
				return noNode, 0
			})
		}
	}
	return n > 0
}

// capacity returns how much the admissible edges from u to v can carry, up to limit.
func (f *flow) capacity(u, v int32, limit int) (n int) {
	switch {
	case v == f.rounding:
		return min(limit, f.high[u]-f.want[u])
	case u == f.rounding:
		return min(limit, f.want[v]-f.low[v])
	}
	for _, i := range f.blocksOf[u] {
		b := &f.blocks[i]
		if b.size > 0 && f.isAdmissible(b, u, v) {
			n += int(b.size)
			if n >= limit {
				return limit
			}
		}
	}
	return n
}
