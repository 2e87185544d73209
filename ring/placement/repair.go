package placement

import (
	"math"
	"slices"
)

// repair gives every block the right number of owners, spread over the zones,
// and keeps as many of its old owners as that allows. It steers toward the
// wanted counts; the flow then corrects what it got wrong at no extra cost.
type repair struct {
	*plan
	want   []int
	takers *takers
	// spare counts the open nodes of each zone, and live lists the zones with any.
	spare []int
	live  []int32
	// stranded says that no node is up, so only blocks without owners get any.
	stranded bool
}

func (p *plan) repair(want []int, leads bounds, stranded bool) {
	r := &repair{plan: p, want: want, spare: make([]int, len(p.zones)), stranded: stranded}
	for v, z := range p.zone {
		if p.open[v] {
			if r.spare[z]++; r.spare[z] == 1 {
				r.live = append(r.live, z)
			}
		}
	}
	r.replacePrimaries(leads.low)
	r.replacePrimaries(leads.high)
	r.takers = p.newTakers(func(v int) int { return want[v] - p.count[v] })
	for i := range int32(len(p.blocks)) {
		r.mend(i)
	}
}

// vacancy returns the seat that a further owner should take: one in the least
// crowded zone that has a node to offer.
func (r *repair) vacancy(b *block) (s seat, ok bool) {
	if b.pinned || r.stranded && slices.ContainsFunc(b.was, func(v int32) bool { return v != nobody }) {
		return s, false
	}
	fewest := math.MaxInt
	for _, z := range r.live {
		owners, spare := 0, r.spare[z]
		for _, v := range b.owners {
			if r.zone[v] == z {
				if owners++; r.open[v] {
					spare--
				}
			}
		}
		if spare > 0 {
			if fewest = min(fewest, owners); fewest == 0 {
				break
			}
		}
	}
	return seat{b.owners, nobody, fewest + 1}, fewest != math.MaxInt
}

// replacePrimaries fills the seats of primaries that left with nodes that lead
// fewer partitions than goal, so that no other range needs reordering later.
func (r *repair) replacePrimaries(goal []int) {
	takers := r.newTakers(func(v int) int { return min(goal[v]-r.leads[v], r.want[v]-r.count[v]) })
	for i := range int32(len(r.blocks)) {
		for b := &r.blocks[i]; b.size > 0 && len(b.owners) < r.replicas && b.headless(); b = &r.blocks[i] {
			s, ok := r.vacancy(b)
			if !ok {
				break
			}
			v := takers.pick(s, sated)
			if v == nobody {
				break
			}
			n := min(int(b.size), takers.need[v])
			takers.took(v, n)
			r.carve(i, n, slices.Concat([]int32{v}, b.owners))
		}
	}
}

// headless reports whether the block's primary left and no new node is in its place.
func (b *block) headless() bool {
	return len(b.owners) == 0 || len(b.was) > 0 && b.was[0] == nobody && slices.Contains(b.was, b.owners[0])
}

func (r *repair) mend(i int32) {
	for b := &r.blocks[i]; b.size > 0 && !b.pinned; b = &r.blocks[i] {
		crowd := r.crowd(b.owners)
		if len(b.owners) > r.replicas {
			at := r.spareOwner(b, crowd)
			u := b.owners[at]
			n := r.portion(b, r.count[u]-r.want[u])
			r.takers.start[u] = max(r.takers.start[u], r.takers.need[u]+n)
			r.takers.took(u, -n)
			r.mend(r.carve(i, n, without(b.owners, at)))
			continue
		}
		full := len(b.owners) == r.replicas
		if full && crowd == 1 {
			return
		}
		s, ok := r.vacancy(b)
		if !ok || full && s.crowd >= crowd {
			return
		}
		v := r.takers.pick(s, never)
		n := r.portion(b, r.takers.need[v])
		r.takers.took(v, n)
		r.mend(r.carve(i, n, slices.Concat(b.owners, []int32{v})))
	}
}

// portion returns how much of a block to change for a node that is off by gap.
func (r *repair) portion(b *block, gap int) int {
	if gap <= 0 {
		gap = r.piece
	}
	return min(int(b.size), gap, r.piece)
}

// crowd returns the most owners that share a zone.
func (f *fleet) crowd(owners []int32) (most int) {
	for _, v := range owners {
		most = max(most, f.inZone(owners, f.zone[v]))
	}
	return most
}

// spareOwner returns the place of the owner to drop, from a most crowded zone.
func (r *repair) spareOwner(b *block, crowd int) int {
	best, bestScore := 0, math.Inf(-1)
	for at, u := range b.owners {
		excess := r.count[u] - r.want[u]
		score := float64(excess) / float64(r.count[u]) // at most 1
		switch {
		case r.inZone(b.owners, r.zone[u]) < crowd:
			continue
		case !slices.Contains(b.was, u):
			score = 4 // it has nothing yet
		case !r.open[u]:
			score = 3
		case at > 0 && excess > 0:
			score++
		}
		if score >= bestScore {
			best, bestScore = at, score
		}
	}
	return best
}
