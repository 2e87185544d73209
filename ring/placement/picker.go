package placement

import "math"

// infinity, as a node's key in a picker, keeps the node from being picked.
var infinity = math.Inf(1)

// mixedZones marks a subtree of a picker that has nodes of several zones.
const mixedZones int32 = -1

// picker finds the node with the lowest key that fits a vacancy. It is a
// tournament tree in an array: the root is at 1, and the children of i are at 2i
// and 2i+1. Its leaves are sorted by zone, so that a search skips a whole zone at once.
type picker struct {
	*nodeSet
	// By node: its key, and the position of its leaf.
	key  []float64
	leaf []int
	// By position: the subtree's node with the lowest key, and the zone of all
	// its nodes or mixedZones.
	winner      []int32
	subtreeZone []int32
}

func (ns *nodeSet) newPicker(key func(v int32) float64) *picker {
	n := len(ns.nodes)
	p := &picker{nodeSet: ns, key: make([]float64, n), leaf: make([]int, n), winner: make([]int32, 2*n), subtreeZone: make([]int32, 2*n)}
	at := n
	for z, nodes := range ns.zones {
		for _, v := range nodes {
			p.key[v], p.leaf[v] = key(v), at
			p.winner[at], p.subtreeZone[at] = v, int32(z)
			at++
		}
	}
	for at := n - 1; at > 0; at-- {
		p.updateWinner(at)
		p.subtreeZone[at] = p.subtreeZone[2*at]
		if p.subtreeZone[2*at] != p.subtreeZone[2*at+1] {
			p.subtreeZone[at] = mixedZones
		}
	}
	return p
}

func (p *picker) updateWinner(at int) {
	u, v := p.winner[2*at], p.winner[2*at+1]
	if p.key[v] < p.key[u] {
		u = v
	}
	p.winner[at] = u
}

func (p *picker) setKey(v int32, key float64) {
	p.key[v] = key
	for at := p.leaf[v] / 2; at > 0; at /= 2 {
		p.updateWinner(at)
	}
}

// best returns the node with the lowest key, even if that is infinity.
func (p *picker) best() int32 { return p.winner[1] }

func (p *picker) lowestKey() float64 { return p.key[p.best()] }

// pick returns the node with the lowest key that fits a vacancy. It returns noNode
// if that key is not below limit.
func (p *picker) pick(place vacancy, limit float64) int32 { return p.search(1, place, limit) }

func (p *picker) search(at int, place vacancy, limit float64) int32 {
	v, isLeaf := p.winner[at], at >= len(p.key)
	switch {
	case p.key[v] >= limit:
		return noNode
	case p.fits(place, v):
		return v
	case isLeaf, p.subtreeZone[at] != mixedZones && !p.zoneFits(place, p.subtreeZone[at]):
		return noNode
	}
	left := p.search(2*at, place, limit)
	if left != noNode {
		limit = p.key[left]
	}
	if right := p.search(2*at+1, place, limit); right != noNode {
		return right
	}
	return left
}
