package placement

import "slices"

// The levels of vertices that are not on the way from a node with too much.
const (
	unreached = -1
	deadEnd   = -2
)

// relay is one round of passing partitions along chains of nodes, as in Dinic's
// algorithm: it finds how many steps each vertex is from a node with too much,
// and then uses up the chains that go one level further with each step.
type relay struct {
	*flow
	level []int
	// tried counts the blocks of each node that lead nowhere.
	tried []int
	// spent marks the vertices that have no step to a node in need.
	spent []bool
	// byLevel has the nodes of each level, once they have been asked for.
	byLevel map[int]*picker
}

// relayAll passes partitions on until no node that has too many can reach one
// that has too few. It returns the levels at that point.
func (f *flow) relayAll() []int {
	for {
		n := len(f.price)
		r := &relay{
			flow: f, level: slices.Repeat([]int{unreached}, n), tried: make([]int, n), spent: make([]bool, n),
			byLevel: map[int]*picker{},
		}
		if !r.survey() {
			return r.level
		}
		levels, arrived := slices.Clone(r.level), false
		clear(r.tried)
		for u := range f.pool {
			for r.level[u] == 0 && f.excess(u) > 0 {
				if chain := r.chain(u); chain == nil || !f.push(chain) {
					break
				}
				arrived = true
			}
		}
		if !arrived {
			return levels
		}
	}
}

// survey sets the levels, and reports whether a node in need has one.
func (r *relay) survey() (found bool) {
	var queue []int32
	for u := range r.pool {
		if r.excess(u) > 0 {
			r.level[u], queue = 0, append(queue, u)
		}
	}
	for at := 0; at < len(queue); at++ {
		u := queue[at]
		r.steps(u, unreached, func(v int32) bool {
			r.setLevel(v, r.level[u]+1)
			queue = append(queue, v)
			found = found || v != r.pool && r.takers.need[v] > 0
			return true
		})
	}
	return found
}

// chain returns a way from u to a node in need, from its end backwards, or nil.
func (r *relay) chain(u int32) (chain []int32) {
	if !r.spent[u] {
		if end := r.finish(u); end != nobody {
			return []int32{end, u}
		}
		r.spent[u] = true
	}
	r.steps(u, r.level[u]+1, func(v int32) bool {
		if chain = r.chain(v); chain == nil {
			r.setLevel(v, deadEnd)
			return true
		}
		chain = append(chain, u)
		return false
	})
	return chain
}

func (r *relay) setLevel(v int32, level int) {
	if nodes := r.byLevel[r.level[v]]; nodes != nil && v != r.pool {
		nodes.set(v, never)
	}
	r.level[v] = level
}

// nodesAt ranks a level's nodes dearest first, since most steps can reach those.
func (r *relay) nodesAt(level int) *picker {
	if r.byLevel[level] == nil {
		r.byLevel[level] = r.newPicker(func(v int32) float64 {
			if !r.open[v] || r.level[v] != level {
				return never
			}
			return -float64(r.price[v])
		})
	}
	return r.byLevel[level]
}

// steps visits the vertices of a level that are one step from u. visit either
// takes the vertex off that level, or returns false to stop.
func (r *relay) steps(u int32, level int, visit func(v int32) bool) {
	if u == r.pool {
		for v := range r.pool {
			if r.level[v] == level && r.mayRoundDown(v) && !visit(v) {
				return
			}
		}
		return
	}
	var outsiders *picker
	if !r.primaries {
		outsiders = r.nodesAt(level)
	}
	for ; r.tried[u] < len(r.blocksOf[u]); r.tried[u]++ {
		b := &r.blocks[r.blocksOf[u][r.tried[u]]]
		if b.size == 0 {
			continue
		}
		for _, v := range r.insiders(b) {
			if v != nobody && r.level[v] == level && r.allows(b, u, v) && !visit(v) {
				return
			}
		}
		limit := float64(r.cost(b, u) - r.price[u]) // keys below it pay for a copy
		for outsiders != nil && outsiders.lowest() < limit {
			v := outsiders.pick(r.seatOf(b.owners, u), limit)
			if v == nobody {
				break
			}
			if !visit(v) {
				return
			}
		}
	}
	if r.level[r.pool] == level && r.want[u] < r.high[u] && r.price[r.pool] >= r.price[u] {
		visit(r.pool)
	}
}

func (f *flow) mayRoundDown(v int32) bool {
	return f.want[v] > f.low[v] && f.price[v] >= f.price[f.pool]
}

// finish returns a node in need that is one step from u, or nobody.
func (f *flow) finish(u int32) int32 {
	if u == f.pool {
		for v := range f.pool {
			if f.takers.need[v] > 0 && f.mayRoundDown(v) {
				return v
			}
		}
		return nobody
	}
	for _, i := range f.blocksOf[u] {
		if b := &f.blocks[i]; b.size > 0 {
			if v := f.taker(b, u); v != nobody {
				return v
			}
		}
	}
	return nobody
}

// push sends as much along a chain as all its steps can carry, and reports
// whether any arrived.
func (f *flow) push(chain []int32) bool {
	end := chain[0]
	n := min(f.excess(chain[len(chain)-1]), f.takers.need[end])
	for at := 1; at < len(chain); at++ {
		n = f.capacity(chain[at], chain[at-1], n)
	}
	for at := len(chain) - 1; at > 0 && n > 0; at-- {
		switch u, v := chain[at], chain[at-1]; f.pool {
		case v:
			f.want[u] += n
		case u:
			if f.want[v] -= n; v == end {
				f.takers.took(v, n)
			}
		default:
			n = f.give(u, n, func(b *block) (int32, int) {
				if f.allows(b, u, v) {
					return v, f.partitions
				}
				return nobody, 0
			})
		}
	}
	return n > 0
}

// capacity returns how much one step can carry, up to limit.
func (f *flow) capacity(u, v int32, limit int) (n int) {
	switch f.pool {
	case v:
		return min(limit, f.high[u]-f.want[u])
	case u:
		return min(limit, f.want[v]-f.low[v])
	}
	for _, i := range f.blocksOf[u] {
		if b := &f.blocks[i]; b.size > 0 && f.allows(b, u, v) {
			if n += int(b.size); n >= limit {
				return limit
			}
		}
	}
	return n
}
