package placement

import (
	"slices"

	"github.com/ringward/ringward/ring"
)

// forced is what leaves, replicas and zones call for before any balancing.
type forced struct {
	copies int
	// By zone: how many of those copies could go to it, and how many of its
	// replicas it could keep. Both are nil if down nodes bend the zone rule.
	absorbs, keeps []int
}

// forced is called right after the repair, which copies nothing needlessly.
func (p *plan) forced(careful bool) (f forced) {
	_, most := p.zoneLimits(p.replicas)
	absorbs, keeps := make([]int, len(p.zones)), make([]int, len(p.zones))
	for v, held := range p.held {
		keeps[p.zone[v]] += held
	}
	var withCopies [ring.MaxReplicas + 1]int
	for _, b := range p.inOrder {
		size, copies := int(b.size), 0
		for _, v := range b.owners {
			if !slices.Contains(b.was, v) {
				copies++
			}
		}
		f.copies += copies * size
		withCopies[copies] += size
		if copies == 0 && len(b.was) <= p.replicas {
			continue
		}
		for at, v := range b.was {
			if v == nobody {
				continue
			}
			// Each old owner takes one of its zone's places in the block.
			z := p.zone[v]
			if places := most[z] - p.inZone(b.was[:at], z); places <= 0 {
				keeps[z] -= size
			} else if places <= copies {
				absorbs[z] -= size
			}
		}
	}
	for z := range absorbs {
		for copies, size := range withCopies[:p.replicas+1] {
			absorbs[z] += min(copies, most[z]) * size
		}
	}
	if !careful {
		f.absorbs, f.keeps = absorbs, keeps
	}
	return f
}

// least is a lower bound for the copies, found by counting alone. It is the most
// of three: what nodes lack; what they cannot keep; and the forced copies, with
// what each zone lacks beyond those that could go to it.
func (p *plan) least(b bounds, f forced) int {
	lacking, lost, beyond := 0, sum(p.count), 0
	for z, nodes := range p.zones {
		lacks, needs := 0, 0
		for _, v := range nodes {
			low, high := min(b.low[v], p.count[v]), max(b.high[v], p.count[v])
			lacks, needs = lacks+max(low-p.held[v], 0), needs+low
			lost -= min(high, p.held[v])
		}
		if f.keeps != nil {
			lacks = max(lacks, needs-f.keeps[z])
			beyond += max(lacks-f.absorbs[z], 0)
		}
		lacking += lacks
	}
	return max(lacking, lost, f.copies+beyond)
}
