package placement

import (
	"cmp"
	"slices"
	"sort"
)

const (
	// loadAim is where a rebalance leaves the busiest nodes. It is below
	// LoadTolerance, so that noise does not set off the next one.
	loadAim = 1.02
	// leastGain is the fall in a node's ratio that justifies a transition.
	leastGain = 0.01
)

// task is what one node serves of one partition.
type task struct {
	partition int
	rate      float64
	owners    []int32
	// rest is the rate of this task and of all colder ones on its node.
	rest float64
}

// queue has tasks of one node, hottest first.
type queue []task

// shed counts the tasks, of at most a given rate, that add up to an amount.
// If they all fall short, the answer is never.
func (q queue) shed(amount, most float64) float64 {
	if amount <= 0 {
		return 0
	}
	q = q[sort.Search(len(q), func(i int) bool { return q[i].rate <= most }):]
	if len(q) == 0 || q[0].rest < amount {
		return never
	}
	return float64(sort.Search(len(q), func(i int) bool { return q[0].rest-q[i].rest >= amount }))
}

// burden is the load on a plan, from which every attempt at relief starts.
type burden struct {
	*plan
	rates  []float64
	before Loads
	// queues has the tasks that each node may give up.
	queues []queue
	// space is how many more partitions a node may hold.
	space []int
}

func (p *plan) newBurden(rates []float64, serving int, fair []float64) *burden {
	n := len(p.nodes)
	b, carried := &burden{plan: p, rates: rates, queues: make([]queue, n), space: make([]int, n)}, make([]float64, n)
	for first, block := range p.inOrder {
		servers := block.owners[:min(serving, len(block.owners))]
		for _, v := range servers {
			for i, rate := range rates[first:][:block.size] {
				rate /= float64(len(servers))
				if carried[v] += rate; rate > 0 && !block.pinned {
					b.queues[v] = append(b.queues[v], task{partition: first + i, rate: rate, owners: block.owners})
				}
			}
		}
	}
	for v, q := range b.queues {
		slices.SortFunc(q, func(a, b task) int { return cmp.Or(cmp.Compare(b.rate, a.rate), a.partition-b.partition) })
		rest := 0.0
		for i := range slices.Backward(q) {
			rest += q[i].rate
			q[i].rest = rest
		}
		b.space[v] = shareCap(fair[v]) - p.count[v]
	}
	b.before = p.loads(carried, rates, serving)
	return b
}

// bestRelief returns the shifts that leave the lowest imbalance, and the loads after them.
func (b *burden) bestRelief() (best []shift, after Loads) {
	const precision = leastGain / 4
	after = b.before
	try := func(aim float64, allowed means) (reached bool) {
		shifts, loads := b.relieve(aim, allowed)
		if worthwhile(b.before, loads) && (best == nil || loads.Imbalance < after.Imbalance-precision) {
			best, after = shifts, loads
		}
		return loads.Imbalance <= aim+noise
	}
	if b.before.Serving < b.replicas {
		if try(loadAim, reordering); after.Imbalance <= LoadTolerance {
			return best, after
		}
	}
	// An aim that is out of reach misleads: hot partitions that nearly fit stay,
	// and the budget goes on cold ones. So this looks for the lowest that is met.
	for low, high, aim := loadAim, never, loadAim; high-low > precision*low; aim = (low + high) / 2 {
		if try(aim, moving) {
			high = aim
		} else {
			low = aim
		}
		high = min(high, after.Imbalance)
	}
	return best, after
}

// worthwhile reports whether an overloaded node gains enough to justify a
// transition, and the busiest gets no worse.
func worthwhile(before, after Loads) bool {
	for v := range before.Nodes {
		was, is := before.Nodes[v].Load/before.Limit(v), after.Nodes[v].Load/before.Limit(v)
		if was > LoadTolerance && is <= max(was-leastGain, LoadTolerance) {
			return after.Imbalance <= before.Imbalance
		}
	}
	return false
}

// apply makes the shifts. Of those of one partition, the last counts.
func (p *plan) apply(shifts []shift) {
	slices.Reverse(shifts)
	slices.SortStableFunc(shifts, func(a, b shift) int { return a.partition - b.partition })
	shifts = slices.CompactFunc(shifts, func(a, b shift) bool { return a.partition == b.partition })
	for i, end := int32(0), 0; len(shifts) > 0; i = p.blocks[i].next {
		end += int(p.blocks[i].size)
		if s := shifts[0]; s.partition < end {
			shifts = shifts[1:]
			rest := end - s.partition - 1
			p.carve(i, rest, p.blocks[i].owners)
			i = p.carve(i, 1, s.owners)
			end -= rest
		}
	}
}
