package placement

import (
	"cmp"
	"math"
	"slices"
)

// epsilon is how near a quota must be to a whole number to count as that number.
const epsilon = 1e-5

// zoneLimits returns the fewest and the most replicas of one partition that
// each zone holds when they are spread as evenly as the zones allow. For three
// replicas in two zones of several nodes each, those are one and two.
func (ns *nodeSet) zoneLimits(replicas int) (fewest, most []int) {
	fewest, most = make([]int, len(ns.zones)), make([]int, len(ns.zones))
	for level := 1; sum(most) < replicas; level++ {
		for z, nodes := range ns.zones {
			fewest[z], most[z] = most[z], min(len(nodes), level)
		}
	}
	if sum(most) == replicas {
		return most, most
	}
	return fewest, most
}

// quotas shares the replicas of all partitions out by weight. No node gets more
// than its limit, and each zone stays within zoneLimits if its nodes can.
//
// A node gets scale × weight, cut off at those limits. A bisection finds the scale
// at which all replicas are given out. A zone that is held at one of its limits
// then gets a scale of its own, which shares that amount among its nodes.
func (ns *nodeSet) quotas(weights, limits []float64, partitions, replicas int) []float64 {
	fewest, most := ns.zoneLimits(replicas)
	uncapped := func(z int, scale float64) (total float64) {
		for _, v := range ns.zones[z] {
			total += min(limits[v], scale*weights[v])
		}
		return total
	}
	room := make([]float64, len(ns.zones))
	for z := range room {
		room[z] = min(uncapped(z, math.Inf(1)), float64(most[z]*partitions))
	}
	capped := func(z int, scale float64) float64 {
		return min(max(uncapped(z, scale), float64(fewest[z]*partitions)), room[z])
	}
	scale := bisect(float64(partitions*replicas), func(scale float64) (total float64) {
		for z := range ns.zones {
			total += capped(z, scale)
		}
		return total
	})

	quotas := make([]float64, len(weights))
	for z, nodes := range ns.zones {
		scale := scale
		goal := capped(z, scale)
		if goal != uncapped(z, scale) {
			scale = bisect(goal, func(scale float64) float64 { return uncapped(z, scale) })
		}
		for _, v := range nodes {
			quotas[v] = min(limits[v], scale*weights[v])
		}
	}
	return quotas
}

// bisect returns the least x at which a rising function reaches a goal. It
// bisects the bits of x, since positive floats sort as their bits do.
func bisect(goal float64, f func(float64) float64) float64 {
	low, high := uint64(0), math.Float64bits(math.MaxFloat64)
	for low < high {
		mid := (low + high) / 2
		if f(math.Float64frombits(mid)) >= goal {
			high = mid
		} else {
			low = mid + 1
		}
	}
	return math.Float64frombits(low)
}

// bounds turn each node's quota into whole numbers of partitions.
type bounds struct {
	quota []float64
	// low and high are the fewest and the most that a node may have.
	low, high []int
	// want is the number between those that the node is to have.
	want []int
}

// newBounds allows each quota to be rounded either way, and then slack more.
func newBounds(quotas []float64, slack int) bounds {
	n := len(quotas)
	b := bounds{quota: quotas, low: make([]int, n), high: make([]int, n), want: make([]int, n)}
	for v, q := range quotas {
		b.low[v], b.high[v] = max(int(q+epsilon)-slack, 0), int(math.Ceil(q-epsilon))+slack
	}
	return b
}

// contain reports whether every node has an allowed number.
func (b bounds) contain(have []int) bool {
	for v, n := range have {
		if n < b.low[v] || n > b.high[v] {
			return false
		}
	}
	return true
}

// unrounded returns each node's quota if its number is allowed, and otherwise that number.
func (b bounds) unrounded(have []int) []float64 {
	numbers := slices.Clone(b.quota)
	for v, n := range have {
		if n < b.low[v] || n > b.high[v] {
			numbers[v] = float64(n)
		}
	}
	return numbers
}

// wantNearest sets each node's want to the allowed number that is nearest to what
// it has. It returns the nodes, those furthest below their quota first.
func (b bounds) wantNearest(have []int) []int32 {
	order := make([]int32, len(have))
	for v, n := range have {
		order[v], b.want[v] = int32(v), min(max(n, b.low[v]), b.high[v])
	}
	slices.SortFunc(order, func(u, v int32) int {
		return cmp.Or(cmp.Compare(float64(b.want[u])-b.quota[u], float64(b.want[v])-b.quota[v]), cmp.Compare(u, v))
	})
	return order
}

// adjust raises wants from the start of order, or lowers them from its end,
// until they have changed by gap in all. If agree is given, it may veto each step.
func (b bounds) adjust(order []int32, gap int, agree func(v int32, step int) bool) {
	for before := 0; gap != before; {
		before = gap
		for i := 0; i < len(order) && gap != 0; i++ {
			v, step := order[i], 1
			if gap < 0 {
				v, step = order[len(order)-1-i], -1
			}
			n := b.want[v] + step
			allowed := b.low[v] <= n && n <= b.high[v]
			if allowed && (agree == nil || agree(v, step)) {
				b.want[v] = n
				gap -= step
			}
		}
	}
}

// wantWithinZones sets wants that add up to all replicas and that each zone can hold.
func (ns *nodeSet) wantWithinZones(b bounds, have []int, partitions, replicas int) {
	fewest, most := ns.zoneLimits(replicas)
	order := b.wantNearest(have)
	totals, orders := make([]int, len(ns.zones)), make([][]int32, len(ns.zones))
	for _, v := range order {
		z := ns.zone[v]
		totals[z] += b.want[v]
		orders[z] = append(orders[z], v)
	}
	nearest := func(z int32, total int) int { return min(max(total, fewest[z]*partitions), most[z]*partitions) }
	for z, total := range totals {
		totals[z] = nearest(int32(z), total)
		b.adjust(orders[z], totals[z]-total, nil)
	}
	b.adjust(order, partitions*replicas-sum(b.want), func(v int32, step int) bool {
		z := ns.zone[v]
		before := totals[z]
		totals[z] = nearest(z, before+step)
		return totals[z] != before
	})
}

func sum[T int | float64](values []T) (total T) {
	for _, v := range values {
		total += v
	}
	return total
}
