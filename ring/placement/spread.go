package placement

import (
	"cmp"
	"math"
	"slices"
)

// spreader gives every block the right number of owners, spread over the zones,
// and keeps as many of its old owners as that allows. It chooses greedily, toward
// the wanted counts. The flow then corrects those choices, at no cost in copies.
type spreader struct {
	*layout
	want      []int
	receivers *receivers
	// candidates counts each zone's nodes that can receive partitions, and
	// candidateZones lists the zones that have any.
	candidates     []int
	candidateZones []int32
	// allDown says that no node is up, so that only blocks without an owner get any.
	allDown bool
}

func (l *layout) spreadOwners(counts, primaries bounds, allDown bool) {
	s := &spreader{layout: l, want: counts.want, candidates: make([]int, len(l.zones)), allDown: allDown}
	for v, z := range l.zone {
		if !l.canReceive[v] {
			continue
		}
		if s.candidates[z] == 0 {
			s.candidateZones = append(s.candidateZones, z)
		}
		s.candidates[z]++
	}
	if len(s.shortOfOwners()) > 0 {
		s.fillFreePlaces(counts, primaries)
	}
	s.receivers = s.newReceivers(s.need)
	for i := range int32(len(l.blocks)) {
		s.spreadBlock(i)
	}
}

// need is how many more partitions a node wants.
func (s *spreader) need(v int) int { return s.want[v] - s.count[v] }

// fillFreePlaces gives owners to the blocks that lack some, and cuts as few as it can.
func (s *spreader) fillFreePlaces(counts, primaries bounds) {
	c := s.coalesce(counts, primaries)
	if s.replicas == 1 {
		s.replacePrimaries(s.want)
	} else {
		// A node that must get first places gets as many as its slack allows, so that fewer nodes need any.
		goal, exact := slices.Clone(primaries.low), newBounds(primaries.quota, 0)
		for v := range goal {
			if s.primaries[v] < primaries.low[v] && primaries.high[v] > exact.high[v] {
				goal[v] = primaries.high[v]
			}
		}
		s.replacePrimaries(goal)
		c.growAll(true)
		s.replacePrimaries(primaries.high)
	}
	s.receivers = s.newReceivers(s.need)
	for _, i := range s.shortOfOwners() {
		s.spreadBlock(i)
	}
}

// shortOfOwners returns the blocks that lack an owner, the longest first. The short ones
// then fill what the nodes still lack, and few of them need to be cut.
func (s *spreader) shortOfOwners() (blocks []int32) {
	for i := range int32(len(s.blocks)) {
		if b := &s.blocks[i]; b.size > 0 && len(b.owners) < s.replicas {
			blocks = append(blocks, i)
		}
	}
	slices.SortStableFunc(blocks, func(i, k int32) int { return cmp.Compare(s.blocks[k].size, s.blocks[i].size) })
	return blocks
}

// nextVacancy returns the place that a further owner of a block should take: in
// one of the zones with the fewest owners, among those that have a node to offer.
func (s *spreader) nextVacancy(b *block) (place vacancy, ok bool) {
	if b.pinned || s.allDown && b.hasRemainingOwner() {
		return place, false
	}
	fewest := math.MaxInt
	for _, z := range s.candidateZones {
		owners, candidates := 0, s.candidates[z]
		for _, v := range b.owners {
			if s.zone[v] != z {
				continue
			}
			owners++
			if s.canReceive[v] {
				candidates--
			}
		}
		if candidates > 0 {
			fewest = min(fewest, owners)
		}
		if fewest == 0 {
			break
		}
	}
	const noZone = -1
	return vacancy{owners: b.owners, zone: noZone, zoneLimit: fewest + 1}, fewest != math.MaxInt
}

// hasRemainingOwner reports whether any of the block's old owners stays in the ring.
func (b *block) hasRemainingOwner() bool {
	return slices.ContainsFunc(b.oldOwners, func(v int32) bool { return v != noNode })
}

// lacksPrimary reports whether the block's primary left and no new node is in its place.
func (b *block) lacksPrimary() bool {
	if len(b.owners) == 0 {
		return true
	}
	primaryLeft := len(b.oldOwners) > 0 && b.oldOwners[0] == noNode
	return primaryLeft && slices.Contains(b.oldOwners, b.owners[0])
}

// replacePrimaries gives the first places of nodes that left to nodes that have
// fewer primaries than their goal, so that no other range needs reordering later.
func (s *spreader) replacePrimaries(goal []int) {
	receivers := s.newReceivers(func(v int) int { return min(goal[v]-s.primaries[v], s.need(v)) })
	for _, i := range s.shortOfOwners() {
		for b := &s.blocks[i]; b.size > 0 && len(b.owners) < s.replicas && b.lacksPrimary(); b = &s.blocks[i] {
			place, ok := s.nextVacancy(b)
			if !ok || s.stopped() {
				break
			}
			v := receivers.pick(place, satisfied)
			if v == noNode {
				break
			}
			n := min(int(b.size), receivers.need[v])
			receivers.received(v, n)
			s.splitOff(i, n, slices.Concat([]int32{v}, b.owners))
		}
	}
}

// spreadBlock adds or drops one owner at a time, for a part of block i at a time.
// A block that is full but badly spread first gains an owner, and then drops one.
func (s *spreader) spreadBlock(i int32) {
	for b := &s.blocks[i]; b.size > 0 && !b.pinned && !s.stopped(); b = &s.blocks[i] {
		mostInZone := s.mostInOneZone(b.owners)
		if len(b.owners) > s.replicas {
			at := s.ownerToDrop(b, mostInZone)
			u := b.owners[at]
			n := s.runLength(b, s.count[u]-s.want[u])
			s.receivers.lost(u, n)
			s.spreadBlock(s.splitOff(i, n, without(b.owners, at)))
			continue
		}
		full := len(b.owners) == s.replicas
		if full && mostInZone == 1 {
			return
		}
		place, ok := s.nextVacancy(b)
		spreadsBetter := place.zoneLimit < mostInZone
		if !ok || full && !spreadsBetter {
			return
		}
		v := s.receivers.pick(place, infinity)
		n := s.runLength(b, s.receivers.need[v])
		s.receivers.received(v, n)
		s.spreadBlock(s.splitOff(i, n, slices.Concat(b.owners, []int32{v})))
	}
}

// runLength returns how many of a block's partitions to change for a node that is
// gap partitions away from the count that it wants.
func (s *spreader) runLength(b *block, gap int) int {
	if gap <= 0 {
		gap = s.maxRun
	}
	return min(int(b.size), gap, s.maxRun)
}

// ownerToDrop returns the position of the owner that a block should lose, from a
// zone that has mostInZone of them. Best is one that has yet to copy the block, then
// one that is down, and then the one that is furthest above its count, though
// rather not the primary.
func (s *spreader) ownerToDrop(b *block, mostInZone int) int {
	best, bestScore := 0, math.Inf(-1)
	for at, u := range b.owners {
		excess := s.count[u] - s.want[u]
		score := float64(excess) / float64(s.count[u]) // at most 1
		switch {
		case s.countInZone(b.owners, s.zone[u]) < mostInZone:
			continue
		case !slices.Contains(b.oldOwners, u):
			score = 4
		case !s.canReceive[u]:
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
