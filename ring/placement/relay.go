package placement

// relayAll passes partitions along chains of nodes, until none that has too many
// can reach one that has too few. What the failed searches reached stays marked.
func (f *flow) relayAll() {
	for v := range f.from {
		f.from[v] = nobody
	}
	f.unseen = f.newPicker(f.unseenKey)
	for again := true; again; {
		again = false
		for u := range f.pool {
			for f.excess(u) > 0 && f.from[u] == nobody {
				chain, reached := f.search(u)
				if chain != nil && f.push(chain) {
					again = true
					for _, v := range reached {
						f.mark(v, nobody)
					}
				}
			}
		}
	}
}

// unseenKey puts the dearest nodes first, since most steps can reach those.
func (f *flow) unseenKey(v int32) float64 {
	if !f.open[v] || f.from[v] != nobody {
		return never
	}
	return -float64(f.price[v])
}

func (f *flow) mark(v, from int32) {
	if f.from[v] = from; v != f.pool && !f.primaries {
		f.unseen.set(v, f.unseenKey(v))
	}
}

// search looks breadth first for a chain from source to a node in need. It
// returns the chain from its end backwards, and every vertex that it marked.
func (f *flow) search(source int32) (chain, reached []int32) {
	visit := func(v, from int32) bool {
		f.mark(v, from)
		reached = append(reached, v)
		end := f.finish(v)
		if end == nobody {
			return true
		}
		for chain = append(chain, end, v); v != source; chain = append(chain, v) {
			v = f.from[v]
		}
		return false
	}
	visit(source, source)
	for at := 0; at < len(reached) && chain == nil; at++ {
		f.expand(reached[at], visit)
	}
	return chain, reached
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

// expand visits the unmarked vertices that are one step from u, until visit says no.
func (f *flow) expand(u int32, visit func(v, from int32) bool) {
	if u == f.pool {
		for v := range f.pool {
			if f.from[v] == nobody && f.mayRoundDown(v) && !visit(v, u) {
				return
			}
		}
		return
	}
	for _, i := range f.blocksOf[u] {
		b := &f.blocks[i]
		if b.size == 0 {
			continue
		}
		for _, v := range f.insiders(b) {
			if v != nobody && f.from[v] == nobody && f.allows(b, u, v) && !visit(v, u) {
				return
			}
		}
		limit := float64(f.cost(b, u) - f.price[u]) // keys below it pay for a copy
		for !f.primaries && f.unseen.key[f.unseen.winner[1]] < limit {
			v := f.unseen.pick(f.seatOf(b.owners, u), limit)
			if v == nobody {
				break
			}
			if !visit(v, u) {
				return
			}
		}
	}
	if f.from[f.pool] == nobody && f.want[u] < f.high[u] && f.price[f.pool] >= f.price[u] {
		visit(f.pool, u)
	}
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
