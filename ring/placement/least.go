package placement

import (
	"slices"

	"github.com/ringward/ringward/ring"
)

// requiredCopies is what a change must copy before any balancing: for nodes that
// leave, for more replicas, and to spread replicas over the zones.
type requiredCopies struct {
	total int
	// By zone: how many of those copies could go to it, and how many of its old
	// replicas it could keep. Both are nil on a constrained layout, where a zone
	// may hold more than its limit in place of down nodes.
	zoneCanTake, zoneCanKeep []int
}

// requiredCopies must be called right after spreadOwners, which copies nothing needlessly.
func (l *layout) requiredCopies(constrained bool) (required requiredCopies) {
	_, most := l.zoneLimits(l.replicas)
	canTake, canKeep := make([]int, len(l.zones)), make([]int, len(l.zones))
	for v, count := range l.oldCount {
		canKeep[l.zone[v]] += count
	}
	var partitionsByCopies [ring.MaxReplicas + 1]int
	for _, b := range l.inOrder {
		size, copies := int(b.size), 0
		for _, v := range b.owners {
			if !slices.Contains(b.oldOwners, v) {
				copies++
			}
		}
		required.total += copies * size
		partitionsByCopies[copies] += size
		if copies == 0 && len(b.oldOwners) <= l.replicas {
			continue
		}
		for at, v := range b.oldOwners {
			if v == noNode {
				continue
			}
			// Each old owner takes one of its zone's places in the block.
			z := l.zone[v]
			placesLeft := most[z] - l.countInZone(b.oldOwners[:at], z)
			if placesLeft <= 0 {
				canKeep[z] -= size
			} else if placesLeft <= copies {
				canTake[z] -= size
			}
		}
	}
	for z := range canTake {
		for copies, partitions := range partitionsByCopies[:l.replicas+1] {
			canTake[z] += min(copies, most[z]) * partitions
		}
	}
	if !constrained {
		required.zoneCanTake, required.zoneCanKeep = canTake, canKeep
	}
	return required
}

// leastCopies is a lower bound for the copies, found by counting alone. It is the
// largest of three bounds:
//
//   - what nodes lack of their quotas;
//   - all replicas, less those that nodes can keep;
//   - the required copies, plus what each zone lacks beyond those that could go to it.
func (l *layout) leastCopies(counts bounds, required requiredCopies) int {
	lacking, notKept, beyondRequired := 0, sum(l.count), 0
	for z, nodes := range l.zones {
		zoneLacks, zoneNeeds := 0, 0
		for _, v := range nodes {
			low, high := min(counts.low[v], l.count[v]), max(counts.high[v], l.count[v])
			zoneLacks += max(low-l.oldCount[v], 0)
			zoneNeeds += low
			notKept -= min(high, l.oldCount[v])
		}
		if required.zoneCanKeep != nil {
			zoneLacks = max(zoneLacks, zoneNeeds-required.zoneCanKeep[z])
			beyondRequired += max(zoneLacks-required.zoneCanTake[z], 0)
		}
		lacking += zoneLacks
	}
	return max(lacking, notKept, required.total+beyondRequired)
}
