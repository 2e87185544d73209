package placement

import "slices"

// means are what an attempt at relief may do.
type means int

const (
	// reordering only changes which owner is the primary, which copies nothing.
	reordering means = iota
	// moving also gives partitions new owners.
	moving
)

// shift hands a task from one node to another. Its owners are the new ones.
type shift struct {
	task
	from, to int32
}

// relief is one attempt to bring every node within an aim. It takes the hottest
// tasks off the busiest node, one at a time. No task shifts twice.
type relief struct {
	*burden
	aim    float64
	means  means
	load   []float64
	queues []queue
	space  []int
	shifts []shift
	// changed has the new owners of the partitions that have shifted.
	changed map[int][]int32
	// peak ranks all nodes by load, and busiest those that can yet be relieved.
	// roomiest ranks nodes by the load that they can take.
	peak, busiest, roomiest *picker
	// strain is the change in the sum of squared overloads.
	strain float64
	// turn is the node that was last considered for an exchange.
	turn int32
}

// relieve returns the shifts that are worth keeping, and the loads after them.
func (b *burden) relieve(aim float64, allowed means) ([]shift, Loads) {
	unranked := func(int32) float64 { return never }
	r := &relief{
		burden: b, aim: aim, means: allowed, changed: map[int][]int32{},
		load: b.carried(nil), queues: slices.Clone(b.queues), space: slices.Clone(b.space),
		peak: b.newPicker(unranked), busiest: b.newPicker(unranked), roomiest: b.newPicker(unranked),
	}
	for v := range r.nodes {
		r.rank(int32(v))
	}
	// An exchange makes things worse until it is complete, so only the shifts up to the best state are kept.
	keep, peak, strain := 0, -r.peak.lowest(), 0.0
	budget := max((r.partitions-1)/10, 1)
	for u := r.busiest.first(); u != nobody; u = r.busiest.first() {
		t := r.queues[u][0]
		r.queues[u] = r.queues[u][1:]
		owners, again := r.changed[t.partition]
		if again {
			t.owners = owners // another of its owners shifted, so the budget has paid for it
		}
		if again || len(r.changed) < budget {
			r.offer(t, u)
		} else {
			r.queues[u] = nil
		}
		r.rank(u)
		if now := -r.peak.lowest(); now < peak || now == peak && r.strain < strain {
			keep, peak, strain = len(r.shifts), now, r.strain
		}
	}
	return r.shifts[:keep], b.loads(b.carried(r.shifts[:keep]), b.rates, b.before.Serving)
}

// carried returns each node's load after some shifts.
func (b *burden) carried(shifts []shift) []float64 {
	load := make([]float64, len(b.nodes))
	for v := range load {
		load[v] = b.before.Nodes[v].Load
	}
	for _, s := range shifts {
		load[s.from] -= s.rate
		load[s.to] += s.rate
	}
	return load
}

func (r *relief) goal(v int32) float64 { return float64(r.aim * r.before.Limit(int(v))) }

func (r *relief) room(v int32) float64 { return r.goal(v) - r.load[v] }

func (r *relief) rank(v int32) {
	ratio, busy, room := r.load[v]/r.goal(v), never, never
	if r.room(v) < 0 && len(r.queues[v]) > 0 {
		busy = -ratio
	}
	if r.open[v] && r.space[v] > 0 {
		room = -r.room(v)
	}
	r.peak.set(v, -ratio)
	r.busiest.set(v, busy)
	r.roomiest.set(v, room)
}

// offer hands a task of u to another node, if one will do.
func (r *relief) offer(t task, u int32) {
	v := r.withRoom(t, u)
	if v == nobody && r.means == moving {
		v = r.makingRoom(t, u)
	}
	if v == nobody {
		return
	}
	out := r.seatFor(t, u, v)
	if out != v {
		r.space[v]--
		r.space[out]++
		r.rank(out)
		t.owners = handOver(t.owners, out, v)
	}
	if out != u {
		t.owners = handOver(t.owners, u, v)
	}
	r.changed[t.partition] = t.owners
	r.shifts = append(r.shifts, shift{t, u, v})
	r.carry(u, -t.rate)
	r.carry(v, t.rate)
}

// idle returns the owners that serve nothing of a partition.
func (r *relief) idle(t task) []int32 { return t.owners[min(r.before.Serving, len(t.owners)):] }

// seatFor returns the owner whose place v needs in order to serve a task of u.
// That is v itself if it is an idle owner, and nobody if v cannot serve it.
func (r *relief) seatFor(t task, u, v int32) int32 {
	switch {
	case !r.open[v]:
		return nobody
	case slices.Contains(r.idle(t), v):
		return v
	case r.space[v] <= 0:
		return nobody
	case r.fits(r.seatOf(t.owners, u), v):
		return u
	}
	for _, out := range r.idle(t) {
		if r.fits(r.seatOf(t.owners, out), v) {
			return out
		}
	}
	return nobody
}

// withRoom returns the node with the most room for a task, if it has enough. An
// idle owner comes first, since it needs no copy.
func (r *relief) withRoom(t task, u int32) int32 {
	best, most := nobody, t.rate
	for _, v := range r.idle(t) {
		if r.open[v] && r.room(v) > most {
			best, most = v, r.room(v)
		}
	}
	if best != nobody || r.means == reordering {
		return best
	}
	for _, out := range append([]int32{u}, r.idle(t)...) {
		if v := r.roomiest.pick(r.seatOf(t.owners, out), -most); v != nobody {
			best, most = v, r.room(v)
		}
	}
	return best
}

// makingRoom returns a node for a task that fits nowhere, if that node's giving up
// colder ones in exchange takes fewer shifts than u needs while it keeps the task.
func (r *relief) makingRoom(t task, u int32) int32 {
	// The limits keep the search short. Smaller tasks fit in the slack of the aim.
	const candidates, smallest = 64, loadAim - 1
	if t.rate < smallest*r.goal(u) {
		return nobody
	}
	excess, room := -r.room(u), -r.roomiest.lowest()
	best, fewest := nobody, r.queues[u].shed(excess, min(room, t.rate))
	own := 1 + r.queues[u].shed(excess-t.rate, t.rate)
	for i := 0; i < min(candidates, len(r.nodes)) && own+1 < fewest; i++ {
		r.turn = (r.turn + 1) % int32(len(r.nodes))
		v := r.turn
		if r.seatFor(t, u, v) == nobody {
			continue
		}
		if shifts := own + r.queues[v].shed(t.rate-r.room(v), max(room, t.rate-excess)); shifts < fewest {
			best, fewest = v, shifts
		}
	}
	return best
}

func (r *relief) carry(v int32, rate float64) {
	before := min(r.room(v), 0) / r.goal(v)
	r.load[v] += rate
	after := min(r.room(v), 0) / r.goal(v)
	r.strain += float64(after*after) - float64(before*before)
	r.rank(v)
}
