package placement

import "slices"

// moveKinds says what a loadSearch may do.
type moveKinds int

const (
	// reorderOnly changes only which owner is the primary, which copies nothing.
	reorderOnly moveKinds = iota
	// reorderOrCopy also gives partitions new owners.
	reorderOrCopy
)

// loadMove takes a partition's load from one node to another. Its owners are
// those after the move.
type loadMove struct {
	servedPartition
	from, to int32
}

// loadSearch is one greedy attempt to bring the imbalance down to a goal. Again
// and again it takes the busiest node's hottest partition, and moves it to a node
// that has room. No node passes on what the search gave it.
type loadSearch struct {
	*loadModel
	goal    float64
	allowed moveKinds
	// By node, as they are after the moves so far.
	load      []float64
	movable   []hottestFirst
	freeSlots []int

	moves []loadMove
	// newOwners has the owners of each partition that has moved.
	newOwners map[int][]int32
	// byLoad ranks all nodes, the busiest first. overloaded ranks only those that
	// are above the goal and have a partition left to try. byRoom ranks nodes by
	// the load that they can take, the most first.
	byLoad, overloaded, byRoom *picker
	// squaredOverload is how the sum of the nodes' squared overloads has changed. It
	// decides between states in which the busiest node has the same load.
	squaredOverload float64
	// lastTried is the node that was last considered for an exchange.
	lastTried int32
}

// search returns the moves that are worth keeping, and the loads after them.
func (m *loadModel) search(goal float64, allowed moveKinds) ([]loadMove, Loads) {
	unranked := func(int32) float64 { return infinity }
	s := &loadSearch{
		loadModel: m, goal: goal, allowed: allowed, newOwners: map[int][]int32{},
		load: m.loadAfter(nil), movable: slices.Clone(m.movable), freeSlots: slices.Clone(m.freeSlots),
		byLoad: m.newPicker(unranked), overloaded: m.newPicker(unranked), byRoom: m.newPicker(unranked),
	}
	for v := range s.nodes {
		s.rank(int32(v))
	}
	// An exchange makes things worse until it is complete, so only the moves up to
	// the best state are kept.
	keep, bestPeak, bestOverload := 0, s.peak(), 0.0
	for s.overloaded.lowestKey() < infinity && !s.stopped() {
		s.tryHottest(s.overloaded.best())
		peak := s.peak()
		if peak < bestPeak || peak == bestPeak && s.squaredOverload < bestOverload {
			keep, bestPeak, bestOverload = len(s.moves), peak, s.squaredOverload
		}
	}
	return s.moves[:keep], m.loads(m.loadAfter(s.moves[:keep]), m.rates, m.before.Serving)
}

// tryHottest tries to move the hottest partition of u that it has not tried yet.
func (s *loadSearch) tryHottest(u int32) {
	p := s.movable[u][0]
	s.movable[u] = s.movable[u][1:]
	// Under a tenth of the partitions may change. One that another of its owners
	// has given up is among them already.
	budget := max((s.partitions-1)/10, 1)
	owners, changedAlready := s.newOwners[p.partition]
	if changedAlready {
		p.owners = owners
	}
	if changedAlready || len(s.newOwners) < budget {
		s.move(p, u)
	} else {
		s.movable[u] = nil
	}
	s.rank(u)
}

// maxLoad is the load at which a node just meets the goal.
func (s *loadSearch) maxLoad(v int32) float64 { return float64(s.goal * s.before.Limit(int(v))) }

// room is how much more load a node can take. It is negative for an overloaded one.
func (s *loadSearch) room(v int32) float64 { return s.maxLoad(v) - s.load[v] }

// peak is the highest ratio of a node's load to its maxLoad.
func (s *loadSearch) peak() float64 { return -s.byLoad.lowestKey() }

// rank updates a node's keys. They are negated, since a picker puts the lowest first.
func (s *loadSearch) rank(v int32) {
	ratio := s.load[v] / s.maxLoad(v)
	overloadedKey, roomKey := infinity, infinity
	if s.room(v) < 0 && len(s.movable[v]) > 0 {
		overloadedKey = -ratio
	}
	if s.canReceive[v] && s.freeSlots[v] > 0 {
		roomKey = -s.room(v)
	}
	s.byLoad.setKey(v, -ratio)
	s.overloaded.setKey(v, overloadedKey)
	s.byRoom.setKey(v, roomKey)
}

// move has another node serve a partition in place of u, if one will do.
func (s *loadSearch) move(p servedPartition, u int32) {
	v := s.nodeWithRoom(p, u)
	if v == noNode && s.allowed == reorderOrCopy {
		v = s.nodeForExchange(p, u)
	}
	if v == noNode {
		return
	}
	displaced := s.displacedOwner(p, u, v)
	if displaced != v { // v becomes an owner
		s.freeSlots[v]--
		s.freeSlots[displaced]++
		s.rank(displaced)
		p.owners = swapped(p.owners, displaced, v)
	}
	if displaced != u { // u stays an owner, but an idle one
		p.owners = swapped(p.owners, u, v)
	}
	s.newOwners[p.partition] = p.owners
	s.moves = append(s.moves, loadMove{servedPartition: p, from: u, to: v})
	s.addLoad(u, -p.rate)
	s.addLoad(v, p.rate)
}

// idleOwners returns the owners that serve nothing of a partition.
func (s *loadSearch) idleOwners(p servedPartition) []int32 {
	return p.owners[min(s.before.Serving, len(p.owners)):]
}

// displacedOwner returns the owner whose place v needs in order to serve a
// partition instead of u. That is v itself if it is an idle owner, and noNode if
// v cannot serve the partition.
func (s *loadSearch) displacedOwner(p servedPartition, u, v int32) int32 {
	switch {
	case !s.canReceive[v]:
		return noNode
	case slices.Contains(s.idleOwners(p), v):
		return v
	case s.freeSlots[v] <= 0:
		return noNode
	case s.fits(s.vacancyLeftBy(p.owners, u), v):
		return u
	}
	for _, idle := range s.idleOwners(p) {
		if s.fits(s.vacancyLeftBy(p.owners, idle), v) {
			return idle
		}
	}
	return noNode
}

// nodeWithRoom returns the node with the most room for a partition of u, or noNode
// if none has enough. An idle owner comes first, since it needs no copy.
func (s *loadSearch) nodeWithRoom(p servedPartition, u int32) int32 {
	best, mostRoom := noNode, p.rate
	for _, v := range s.idleOwners(p) {
		if s.canReceive[v] && s.room(v) > mostRoom {
			best, mostRoom = v, s.room(v)
		}
	}
	if best != noNode || s.allowed == reorderOnly {
		return best
	}
	for _, displaced := range append([]int32{u}, s.idleOwners(p)...) {
		v := s.byRoom.pick(s.vacancyLeftBy(p.owners, displaced), -mostRoom)
		if v != noNode {
			best, mostRoom = v, s.room(v)
		}
	}
	return best
}

// nodeForExchange returns a node for a hot partition of u that fits nowhere, or
// noNode. That node becomes overloaded, and will give up colder partitions in turn.
// It is chosen only if this takes fewer moves than u needs if it keeps the hot one.
func (s *loadSearch) nodeForExchange(p servedPartition, u int32) int32 {
	// These two keep the search short. A colder partition fits in the room that
	// loadGoal leaves above a node's fair share.
	const mostCandidates, coldest = 64, loadGoal - 1
	if p.rate < coldest*s.maxLoad(u) {
		return noNode
	}
	excess, mostRoom := -s.room(u), -s.byRoom.lowestKey()
	best, fewestMoves := noNode, s.movable[u].countToLose(excess, min(mostRoom, p.rate))
	movesFromU := 1 + s.movable[u].countToLose(excess-p.rate, p.rate)
	for i := 0; i < min(mostCandidates, len(s.nodes)) && movesFromU+1 < fewestMoves; i++ {
		s.lastTried = (s.lastTried + 1) % int32(len(s.nodes))
		v := s.lastTried
		if s.displacedOwner(p, u, v) == noNode {
			continue
		}
		movesFromV := s.movable[v].countToLose(p.rate-s.room(v), max(mostRoom, p.rate-excess))
		if movesFromU+movesFromV < fewestMoves {
			best, fewestMoves = v, movesFromU+movesFromV
		}
	}
	return best
}

func (s *loadSearch) addLoad(v int32, rate float64) {
	before := min(s.room(v), 0) / s.maxLoad(v)
	s.load[v] += rate
	after := min(s.room(v), 0) / s.maxLoad(v)
	s.squaredOverload += float64(after*after) - float64(before*before)
	s.rank(v)
}
