package placement

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
)

const (
	// loadGoal is the imbalance that a rebalance tries to reach. It is below
	// LoadTolerance, so that a little noise does not set off the next one.
	loadGoal = 1.02
	// leastGain is how far a node's ratio of load to limit must fall to justify a transition.
	leastGain = 0.01
)

// servedPartition is what one node serves of one partition.
type servedPartition struct {
	partition int
	rate      float64
	owners    []int32
	// rateFromHere is the sum of this rate and all colder ones on the same node.
	rateFromHere float64
}

// hottestFirst has partitions that one node serves.
type hottestFirst []servedPartition

// countToLose returns how many partitions the node must give up to lose an amount
// of load, if it gives up none that is hotter than maxRate. The answer is infinity
// if all of those together fall short.
func (list hottestFirst) countToLose(amount, maxRate float64) float64 {
	if amount <= 0 {
		return 0
	}
	list = list[sort.Search(len(list), func(i int) bool { return list[i].rate <= maxRate }):]
	if len(list) == 0 || list[0].rateFromHere < amount {
		return infinity
	}
	return float64(sort.Search(len(list), func(i int) bool { return list[0].rateFromHere-list[i].rateFromHere >= amount }))
}

// loadModel is the load on a layout before anything moves for load. Every
// loadSearch starts from it, and none changes it.
type loadModel struct {
	*layout
	rates  []float64
	before Loads
	// movable has the partitions that each node may give up.
	movable []hottestFirst
	// freeSlots is how many more partitions each node may hold.
	freeSlots []int
}

// balanceLoad takes load off the busiest nodes, and says so if that was not enough.
func (l *layout) balanceLoad(req Request, fair []float64) (notes []string) {
	m := l.newLoadModel(req.Load, numServing(req.Ring, l.replicas), fair)
	if m.before.Imbalance <= LoadTolerance {
		return nil
	}
	moves, after := m.bestMoves()
	l.applyMoves(moves)
	if after.Imbalance > LoadTolerance {
		notes = append(notes, fmt.Sprintf("the busiest node keeps %.2f times the load that it should: "+
			"one rebalance changes under a tenth of the partitions, and gives no node more than twice its share of them", after.Imbalance))
	}
	return notes
}

func (l *layout) newLoadModel(rates []float64, serving int, fair []float64) *loadModel {
	n := len(l.nodes)
	m := &loadModel{layout: l, rates: rates, movable: make([]hottestFirst, n), freeSlots: make([]int, n)}
	load := make([]float64, n)
	for first, b := range l.inOrder {
		servers := b.owners[:min(serving, len(b.owners))]
		for _, v := range servers {
			for i, rate := range rates[first:][:b.size] {
				rate /= float64(len(servers))
				load[v] += rate
				if rate > 0 && !b.pinned {
					m.movable[v] = append(m.movable[v], servedPartition{partition: first + i, rate: rate, owners: b.owners})
				}
			}
		}
	}
	for v, list := range m.movable {
		slices.SortFunc(list, func(a, b servedPartition) int { return cmp.Or(cmp.Compare(b.rate, a.rate), a.partition-b.partition) })
		total := 0.0
		for i := range slices.Backward(list) {
			total += list[i].rate
			list[i].rateFromHere = total
		}
		m.freeSlots[v] = maxPartitions(fair[v]) - l.count[v]
	}
	m.before = l.loads(load, rates, serving)
	return m
}

// bestMoves returns the moves that leave the lowest imbalance, and the loads after them.
func (m *loadModel) bestMoves() (best []loadMove, after Loads) {
	const precision = leastGain / 4
	after = m.before
	try := func(goal float64, allowed moveKinds) (reached bool) {
		moves, loads := m.search(goal, allowed)
		isBest := best == nil || loads.Imbalance < after.Imbalance-precision
		if isBest && isWorthwhile(m.before, loads) {
			best, after = moves, loads
		}
		return loads.Imbalance <= goal+epsilon
	}
	hasIdleOwners := m.before.Serving < m.replicas
	if hasIdleOwners {
		try(loadGoal, reorderOnly)
		if after.Imbalance <= LoadTolerance {
			return best, after
		}
	}
	// A search for a goal that is out of reach does badly: it finds no node for the
	// hot partitions, and spends its moves on cold ones. So this bisects for the
	// lowest goal that a search meets.
	low, high := loadGoal, infinity
	for goal := loadGoal; high-low > precision*low; goal = (low + high) / 2 {
		if try(goal, reorderOrCopy) {
			high = goal
		} else {
			low = goal
		}
		high = min(high, after.Imbalance)
	}
	return best, after
}

// isWorthwhile reports whether an overloaded node gains enough to justify a
// transition, and the busiest gets no worse.
func isWorthwhile(before, after Loads) bool {
	for v := range before.Nodes {
		oldRatio, newRatio := before.Nodes[v].Load/before.Limit(v), after.Nodes[v].Load/before.Limit(v)
		if oldRatio > LoadTolerance && newRatio <= max(oldRatio-leastGain, LoadTolerance) {
			return after.Imbalance <= before.Imbalance
		}
	}
	return false
}

// loadAfter returns each node's load after some moves.
func (m *loadModel) loadAfter(moves []loadMove) []float64 {
	load := make([]float64, len(m.nodes))
	for v := range load {
		load[v] = m.before.Nodes[v].Load
	}
	for _, move := range moves {
		load[move.from] -= move.rate
		load[move.to] += move.rate
	}
	return load
}

// applyMoves gives each moved partition the owners that its last move left it with.
func (l *layout) applyMoves(moves []loadMove) {
	slices.Reverse(moves)
	slices.SortStableFunc(moves, func(a, b loadMove) int { return a.partition - b.partition })
	moves = slices.CompactFunc(moves, func(a, b loadMove) bool { return a.partition == b.partition })
	for i, end := l.first, 0; len(moves) > 0; i = l.blocks[i].beside[right] {
		end += int(l.blocks[i].size)
		move := moves[0]
		if move.partition >= end {
			continue
		}
		moves = moves[1:]
		// Cut the block in three: before the partition, the partition, and after it.
		following := end - move.partition - 1
		l.splitOff(i, following, l.blocks[i].owners)
		i = l.splitOff(i, 1, move.owners)
		end -= following
	}
}
