package placement

import (
	"cmp"
	"slices"
)

// loadAim is where a rebalance leaves the busiest nodes. It is below
// LoadTolerance, so that noise does not set off the next one.
const loadAim = 1.02

// partition is one of those that a node leads.
type partition struct {
	number int
	rate   float64
	owners []int32
}

// shift gives a partition a new primary.
type shift struct {
	partition
	to []int32
}

// relief takes the hottest partitions off the busiest node, one at a time. No
// partition shifts twice.
type relief struct {
	*plan
	rates  []float64
	before Loads
	shifts []shift
	// load is what a node carries, and fixed the part that will not shift.
	load, fixed []float64
	// queue has the partitions that a node might yet give up, hottest first.
	queue [][]partition
	// space is how many more partitions a node may hold.
	space []int
	// busiest ranks the nodes to relieve. roomiest ranks nodes by the load that
	// they can take as they are, and clearest by what they could make room for.
	busiest, roomiest, clearest *picker
	// strain sums the squared overloads. It was lowest after keep shifts.
	strain, lowest float64
	keep           int
}

func (p *plan) newRelief(rates, fair []float64, before Loads) *relief {
	n := len(p.nodes)
	r := &relief{
		plan: p, rates: rates, before: before,
		load: make([]float64, n), fixed: make([]float64, n), queue: make([][]partition, n), space: make([]int, n),
	}
	for v := range n {
		r.load[v], r.space[v] = before.Nodes[v].Load, shareCap(fair[v])-p.count[v]
	}
	for first, b := range p.inOrder {
		for i, rate := range rates[first:][:b.size] {
			switch {
			case rate == 0 || len(b.owners) == 0:
			case b.pinned:
				r.fixed[b.owners[0]] += rate
			default:
				r.queue[b.owners[0]] = append(r.queue[b.owners[0]], partition{first + i, rate, b.owners})
			}
		}
	}
	for _, queue := range r.queue {
		slices.SortFunc(queue, func(a, b partition) int { return cmp.Or(cmp.Compare(b.rate, a.rate), a.number-b.number) })
	}
	unranked := func(int32) float64 { return never }
	r.busiest, r.roomiest, r.clearest = p.newPicker(unranked), p.newPicker(unranked), p.newPicker(unranked)
	return r
}

// run returns the shifts that are worth keeping, and the loads after them.
func (r *relief) run(reorderFirst bool) ([]shift, Loads) {
	if reorderFirst && r.replicas > 1 {
		passed := make([][]partition, len(r.nodes))
		r.relieve(func(u int32, part partition) {
			if !r.reorder(part, r.room) {
				passed[u] = append(passed[u], part)
			}
		})
		for v := range r.queue {
			r.queue[v] = append(passed[v], r.queue[v]...)
		}
	}
	r.relieve(func(u int32, part partition) {
		if r.reorder(part, r.room) || r.move(part, r.roomiest) {
			return
		}
		// Two hot partitions on one node fit nowhere else as things are. One goes
		// to a node that then gives up its colder ones.
		crowded := r.fixed[u]+part.rate > r.goal(u)
		if !crowded || !r.reorder(part, r.clearance) && !r.move(part, r.clearest) {
			r.fixed[u] += part.rate
		}
	})

	for v := range r.load {
		r.load[v] = r.before.Nodes[v].Load
	}
	for _, s := range r.shifts[:r.keep] {
		r.load[s.owners[0]] -= s.rate
		r.load[s.to[0]] += s.rate
	}
	return r.shifts[:r.keep], r.loads(r.load, r.rates)
}

// relieve offers try the busiest node's next partition, while the budget lasts.
func (r *relief) relieve(try func(u int32, part partition)) {
	for v := range r.nodes {
		r.rank(int32(v))
	}
	budget := max((r.partitions-1)/10, 1)
	for u := r.busiest.first(); u != nobody && len(r.shifts) < budget; u = r.busiest.first() {
		part := r.queue[u][0]
		r.queue[u] = r.queue[u][1:]
		try(u, part)
		r.rank(u)
	}
}

func (r *relief) goal(v int32) float64 { return float64(loadAim * r.before.limit(int(v))) }

func (r *relief) room(v int32) float64 { return r.goal(v) - r.load[v] }

func (r *relief) clearance(v int32) float64 {
	if len(r.queue[v]) == 0 {
		return r.room(v)
	}
	return r.goal(v) - r.fixed[v] - r.queue[v][0].rate
}

func (r *relief) rank(v int32) {
	busy, room, clearance := never, never, never
	if r.room(v) < 0 && len(r.queue[v]) > 0 {
		busy = -r.load[v] / r.goal(v)
	}
	if r.open[v] && r.space[v] > 0 {
		room, clearance = -r.room(v), -r.clearance(v)
	}
	r.busiest.set(v, busy)
	r.roomiest.set(v, room)
	r.clearest.set(v, clearance)
}

// reorder makes the owner with the most room the primary, if it has enough.
func (r *relief) reorder(part partition, room func(v int32) float64) bool {
	best, most := nobody, part.rate
	for _, v := range part.owners[1:] {
		if r.open[v] && room(v) > most {
			best, most = v, room(v)
		}
	}
	if best != nobody {
		r.shift(part, handOver(part.owners, part.owners[0], best))
	}
	return best != nobody
}

// move makes the node with the most room the primary, if it has enough, in place
// of whichever owner its zone can stand in for.
func (r *relief) move(part partition, rooms *picker) bool {
	best, out, limit := nobody, nobody, -part.rate
	for _, u := range part.owners {
		if v := rooms.pick(r.seatOf(part.owners, u), limit); v != nobody {
			best, out, limit = v, u, rooms.key[v]
		}
	}
	if best == nobody {
		return false
	}
	r.space[best]--
	r.space[out]++
	r.rank(out)
	to := handOver(part.owners, out, best)
	r.shift(part, handOver(to, to[0], best))
	return true
}

func (r *relief) shift(part partition, to []int32) {
	r.shifts = append(r.shifts, shift{part, to})
	r.fixed[to[0]] += part.rate
	r.carry(part.owners[0], -part.rate)
	r.carry(to[0], part.rate)
	if r.strain < r.lowest {
		r.lowest, r.keep = r.strain, len(r.shifts)
	}
}

func (r *relief) carry(v int32, rate float64) {
	before := min(r.room(v), 0) / r.goal(v)
	r.load[v] += rate
	after := min(r.room(v), 0) / r.goal(v)
	r.strain += float64(after*after) - float64(before*before)
	r.rank(v)
}

// apply makes the shifts.
func (p *plan) apply(shifts []shift) {
	slices.SortFunc(shifts, func(a, b shift) int { return a.number - b.number })
	for i, end := int32(0), 0; len(shifts) > 0; i = p.blocks[i].next {
		end += int(p.blocks[i].size)
		if s := shifts[0]; s.number < end {
			shifts = shifts[1:]
			rest := end - s.number - 1
			p.carve(i, rest, p.blocks[i].owners)
			i = p.carve(i, 1, s.to)
			end -= rest
		}
	}
}
