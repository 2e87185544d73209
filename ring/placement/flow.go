package placement

import "slices"

// flow passes partitions from nodes that have too many to nodes that have too
// few, at the least cost. It is a primal-dual minimum-cost flow: each node has a
// price, a step is allowed if it costs no more than the rise in price along it,
// and prices rise where no chain of allowed steps reaches.
//
// What flows is either replicas, where a copy costs one, or the first place
// among the owners, where reordering a block that is otherwise at rest does.
type flow struct {
	*plan
	bounds
	primaries bool
	have      []int
	blocksOf  [][]int32
	takers    *takers
	// pool is an extra vertex. A step into it rounds a node's quota up, and a
	// step out of it rounds another's down.
	pool  int32
	price []int
}

func (p *plan) newFlow(b bounds, primaries bool) *flow {
	n := len(p.nodes)
	f := &flow{
		plan: p, bounds: b, primaries: primaries, have: p.count, blocksOf: make([][]int32, n),
		pool: int32(n), price: make([]int, n+1),
	}
	if primaries {
		f.have = p.leads
	}
	for v := range f.blocksOf {
		f.blocksOf[v] = make([]int32, 0, min(f.have[v], len(p.blocks)*p.replicas/n+8))
	}
	for i := range p.blocks {
		f.enlist(int32(i))
	}
	return f
}

func (f *flow) enlist(i int32) {
	b := &f.blocks[i]
	if b.size == 0 || b.pinned {
		return
	}
	for _, v := range b.owners {
		if f.blocksOf[v] = append(f.blocksOf[v], i); f.primaries {
			return
		}
	}
}

func (f *flow) excess(v int32) int { return f.have[v] - f.want[v] }

func (f *flow) cost(b *block, v int32) int {
	if f.primaries && (b.touched || b.was[0] == v) || !f.primaries && slices.Contains(b.was, v) {
		return 0
	}
	return 1
}

// insiders are the nodes that may take over in a block without a copy.
func (f *flow) insiders(b *block) []int32 {
	if f.primaries {
		return b.owners
	}
	return b.was
}

// allows reports whether u may pass its part in a block to v.
func (f *flow) allows(b *block, u, v int32) bool {
	if v == nobody || v == u || !f.open[v] || f.cost(b, v)-f.cost(b, u) > f.price[v]-f.price[u] {
		return false
	}
	if f.primaries {
		return slices.Contains(b.owners, v)
	}
	return f.fits(f.seatOf(b.owners, u), v)
}

// taker returns a node in need to which u may pass its part in a block, or nobody.
func (f *flow) taker(b *block, u int32) int32 {
	for _, v := range f.insiders(b) {
		if v != nobody && f.takers.need[v] > 0 && f.allows(b, u, v) {
			return v
		}
	}
	// A node that is still in need has had every rise in price, so all have the same.
	if f.primaries || 1-f.cost(b, u) > f.price[f.takers.winner[1]]-f.price[u] {
		return nobody
	}
	return f.takers.pick(f.seatOf(b.owners, u), sated)
}

// give passes on up to limit of u's partitions, from its longest blocks, and
// returns how many. to names who gets some of a block and how much, or nobody.
func (f *flow) give(u int32, limit int, to func(*block) (int32, int)) (given int) {
	drain := func(i int32) {
		for b := &f.blocks[i]; b.size > 0 && given < limit; b = &f.blocks[i] {
			v, most := to(b)
			if v == nobody {
				return
			}
			n := min(int(b.size), limit-given, most)
			f.enlist(f.carve(i, n, handOver(b.owners, u, v)))
			if given += n; f.takers.need[v] > 0 {
				f.takers.took(v, n)
			}
		}
	}
	for given < limit {
		longest, size := nobody, int32(0)
		for _, i := range f.blocksOf[u] {
			if b := &f.blocks[i]; b.size > size {
				if v, _ := to(b); v != nobody {
					longest, size = i, b.size
				}
			}
		}
		if longest == nobody {
			break
		}
		drain(longest)
		// Halving the bar each time keeps the scans few.
		for _, i := range f.blocksOf[u] {
			if given < limit && f.blocks[i].size > size/2 {
				drain(i)
			}
		}
	}
	return given
}

// giveDirectly lets each node with too much give up to most(u) straight to nodes
// in need, from the blocks that suit.
func (f *flow) giveDirectly(most func(u int32) int, suits func(b *block, u int32) bool) {
	for u := range f.pool {
		if f.takers.lowest() >= sated {
			return
		}
		f.give(u, min(f.excess(u), most(u)), func(b *block) (int32, int) {
			if suits(b, u) {
				if v := f.taker(b, u); v != nobody {
					return v, min(f.takers.need[v], f.piece)
				}
			}
			return nobody, 0
		})
	}
}

// giveAll makes every step that needs no node in between. Among replicas, it
// picks those that leave each node with about its quota of primaries.
func (f *flow) giveAll(leads *bounds) {
	if leads != nil {
		for _, keep := range [][]int{leads.high, leads.low} {
			f.takers = f.newTakers(func(v int) int { return min(f.want[v]-f.have[v], leads.high[v]-f.leads[v]) })
			f.giveDirectly(func(u int32) int { return f.leads[u] - keep[u] }, func(b *block, u int32) bool { return b.owners[0] == u })
		}
	}
	f.takers = f.newTakers(func(v int) int { return f.want[v] - f.have[v] })
	if leads != nil {
		f.giveDirectly(f.excess, func(b *block, u int32) bool { return b.owners[0] != u })
	}
	f.giveDirectly(f.excess, func(*block, int32) bool { return true })
}

// run moves until every node has what it wants, or no chain of steps can help.
// If freeOnly, it takes only chains that cost nothing.
func (f *flow) run(leads *bounds, freeOnly bool) {
	for {
		if f.giveAll(leads); slices.Equal(f.have, f.want) {
			return
		}
		if levels := f.relayAll(); freeOnly || slices.Equal(f.have, f.want) || !f.raisePrices(levels) {
			return
		}
	}
}

// raisePrices raises the price of every vertex that no chain reaches,
// and reports whether that can allow a new step.
func (f *flow) raisePrices(levels []int) bool {
	dearest := -1
	for v, level := range levels {
		if level != unreached {
			dearest = max(dearest, f.price[v])
		}
	}
	useful := false
	for v, level := range levels {
		if level == unreached {
			useful = useful || f.price[v] <= dearest
			f.price[v]++
		}
	}
	return useful
}
