package placement

import (
	"cmp"
	"slices"
)

// coalescer makes those of a change's moves that add no range, before any block is cut
// for the rest. Without it, each join or leave cuts a piece for every other node, and a
// few hundred changes make every partition a range of its own.
//
// It chooses only among moves that cost the same, so it never adds a copy. It is greedy,
// and leaves to its caller whatever it cannot place.
type coalescer struct {
	*layout
	counts bounds
	// tolerated bounds the primaries. Within it, no range has to be reordered.
	tolerated bounds
	// allows says whether v may take u's place in a block, or a free place if u is noNode.
	allows func(b *block, u, v int32) bool
	// moved is told of each new block, and of the node that receives it.
	moved func(i, v int32)
	// rounders are the nodes whose quota may be rounded the other way, so that they give or
	// get one partition less. Another node can then give or get one more, and move a whole block.
	rounders []int32
	// step is what such a rounding adds to the want of one of the rounders: 1 or -1.
	step int
}

// surplus is how many partitions a node has over what it wants.
func (c *coalescer) surplus(v int32) int { return c.count[v] - c.counts.want[v] }

func (c *coalescer) mayRound(v int32, step int) bool {
	want := c.counts.want[v] + step
	return c.counts.low[v] <= want && want <= c.counts.high[v]
}

// roundFor rounds v's quota so that it moves one more partition, and that of another
// node so that it moves one less. It reports whether there was such a node.
func (c *coalescer) roundFor(v int32) bool {
	for at := len(c.rounders) - 1; at >= 0; at-- {
		w := c.rounders[at]
		if w == v {
			continue
		}
		c.rounders = slices.Delete(c.rounders, at, at+1)
		if c.surplus(w)*c.step > 0 && c.mayRound(w, c.step) {
			c.counts.want[w] += c.step
			c.counts.want[v] -= c.step
			return true
		}
	}
	return false
}

// mostToMove returns how many of a block's partitions can get new owners, in which v
// has u's place. more is one if a quota is to be rounded for it, and otherwise zero.
func (c *coalescer) mostToMove(b *block, u, v int32, owners []int32, more int) int {
	toGet := -c.surplus(v)
	most := int(b.size)
	if u == noNode {
		toGet += more
	} else {
		toGive := c.surplus(u) + more
		if u != b.owners[0] {
			toGive -= max(c.primaries[u]-c.tolerated.high[u], 0) // those must be first places
		}
		most = min(most, toGive)
	}
	if c.replicas == 1 {
		return min(most, toGet)
	}
	if v != owners[0] {
		toGet -= max(c.tolerated.low[v]-c.primaries[v], 0)
	}
	if len(b.owners) == 0 || b.owners[0] != owners[0] {
		most = min(most, c.tolerated.high[owners[0]]-c.primaries[owners[0]])
		if len(b.owners) > 0 && (u != noNode || !b.lacksPrimary()) {
			most = min(most, c.primaries[b.owners[0]]-c.tolerated.low[b.owners[0]])
		}
	}
	return min(most, toGet)
}

// fitsWhole reports whether a whole block can get new owners, and rounds a quota if that is what it takes.
func (c *coalescer) fitsWhole(b *block, u, v int32, owners []int32) bool {
	if c.mostToMove(b, u, v, owners, 0) == int(b.size) {
		return true
	}
	rounded := u
	if u == noNode {
		rounded = v
	}
	return c.mayRound(rounded, -c.step) && c.mostToMove(b, u, v, owners, 1) == int(b.size) && c.roundFor(rounded)
}

// oneApart reports whether one move turns a list of owners into another, apart from
// their order. u goes, or is noNode if the list only grows, and v comes.
func oneApart(from, to []int32) (u, v int32, ok bool) {
	u, v = noNode, noNode
	for _, w := range to {
		if !slices.Contains(from, w) {
			if v != noNode {
				return u, v, false
			}
			v = w
		}
	}
	for _, w := range from {
		if !slices.Contains(to, w) {
			if u != noNode {
				return u, v, false
			}
			u = w
		}
	}
	return u, v, v != noNode
}

// grow gives the owners of block i to its neighbours on one side, for as long as whole
// blocks can have them. With cut, it then takes what it can of the next block.
func (c *coalescer) grow(i int32, toward side, cut bool) {
	owners := c.blocks[i].owners
	for run := int(c.blocks[i].size); run < c.maxRun && len(owners) == c.replicas; {
		k, ok := c.neighbour(i, toward)
		if !ok {
			return
		}
		b := &c.blocks[k]
		u, v, ok := oneApart(b.owners, owners)
		if !ok || b.pinned || !c.allows(b, u, v) {
			return
		}
		keepsPrimary := len(b.owners) > 0 && b.owners[0] != u && !b.lacksPrimary()
		if keepsPrimary && b.owners[0] != owners[0] {
			return
		}
		n := int(b.size)
		whole := run+n <= c.maxRun && c.fitsWhole(b, u, v, owners)
		if !whole {
			n = min(c.mostToMove(b, u, v, owners, 0), c.maxRun-run)
			if !cut || n <= 0 {
				return
			}
		}
		i = c.split(k, toward.opposite(), n, owners)
		c.moved(i, v)
		run += n
	}
}

// growAll has every block grow that has an owner who wants more partitions.
func (c *coalescer) growAll(cut bool) {
	wantsMore := func(v int32) bool { return c.surplus(v) < 0 }
	for i := range int32(len(c.blocks)) {
		if c.stopped() {
			return
		}
		if b := &c.blocks[i]; b.size > 0 && slices.ContainsFunc(b.owners, wantsMore) {
			c.grow(i, left, cut)
			c.grow(i, right, cut)
		}
	}
}

// piece is a block that one of its owners could give up whole.
type piece struct {
	block, giver int32
	// joined is how many neighbouring pieces would become one range with it, if one node took them all.
	joined int
}

func (c *coalescer) isPiece(b *block, u int32) bool {
	most := c.surplus(u)
	if c.mayRound(u, -1) {
		most++
	}
	return !b.pinned && int(b.size) <= most
}

// rowsOfPieces returns the pieces that would join others, the longest rows first. Such
// a row is what a leave makes of one block.
func (c *coalescer) rowsOfPieces() (pieces []piece) {
	start := 0 // of the last row
	endRow := func() {
		for at := start; at < len(pieces); at++ {
			pieces[at].joined = len(pieces) - start - 1
		}
		start = len(pieces)
	}
	for i, ok := c.first, true; ok; {
		before := i
		i, ok = c.neighbour(before, right)
		if !ok || c.blocks[before].size == 0 {
			continue
		}
		u, v, apart := oneApart(c.blocks[before].owners, c.blocks[i].owners)
		if !apart || u == noNode || !c.isPiece(&c.blocks[before], u) || !c.isPiece(&c.blocks[i], v) {
			continue
		}
		if first := (piece{block: before, giver: u}); start == len(pieces) || pieces[len(pieces)-1] != first {
			endRow()
			pieces = append(pieces, first)
		}
		pieces = append(pieces, piece{block: i, giver: v})
	}
	endRow()
	slices.SortStableFunc(pieces, func(a, b piece) int { return cmp.Compare(b.joined, a.joined) })
	return pieces
}

// coalesce makes the moves from sources to sinks that add no range: first those that join
// ranges, and then those that shift a cut. Its moves are admissible edges, and its roundings
// are paths through the vertex rounding, so the flow stays the cheapest.
func (f *flow) coalesce(tolerated bounds) *coalescer {
	c := &coalescer{layout: f.layout, counts: f.bounds, tolerated: tolerated, step: 1}
	c.allows = func(b *block, u, v int32) bool {
		return u != noNode && f.potential[u] == f.potential[f.rounding] && f.excess(v) < 0 && f.isAdmissible(b, u, v)
	}
	c.moved = func(i, v int32) {
		f.addEdges(i)
		f.receivers.received(v, int(f.blocks[i].size))
	}
	for u := range f.rounding {
		if f.excess(u) > 0 && f.mayRoundUp(u) {
			c.rounders = append(c.rounders, u)
		}
	}

	c.growAll(false)
	for _, p := range c.rowsOfPieces() {
		b, u := &f.blocks[p.block], p.giver
		if b.size == 0 || int(b.size) > f.maxRun || !c.isPiece(b, u) {
			continue
		}
		v := f.sinkFor(b, u)
		if v == noNode || !c.allows(b, u, v) {
			continue
		}
		owners := swapped(b.owners, u, v)
		if c.fitsWhole(b, u, v, owners) {
			i := f.splitOff(p.block, int(b.size), owners)
			c.moved(i, v)
			c.grow(i, left, false)
			c.grow(i, right, false)
		}
	}
	c.growAll(true)
	return c
}

// coalesce gives the places of nodes that left to the owners of neighbouring blocks.
func (s *spreader) coalesce(counts, tolerated bounds) *coalescer {
	c := &coalescer{layout: s.layout, counts: counts, tolerated: tolerated, step: -1, moved: func(_, _ int32) {}}
	c.allows = func(b *block, u, v int32) bool {
		if u != noNode || !s.canReceive[v] {
			return false
		}
		place, ok := s.nextVacancy(b)
		return ok && s.fits(place, v)
	}
	for v := range int32(len(s.nodes)) {
		if c.surplus(v) < 0 {
			c.rounders = append(c.rounders, v)
		}
	}
	c.growAll(false)
	c.growAll(true)
	return c
}
