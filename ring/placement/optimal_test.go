package placement

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
)

// network is a textbook minimum-cost flow, one unit at a time, as a reference.
type network struct {
	edges    []edge // each next to its reverse
	vertices int
}

type edge struct{ from, to, room, cost int }

// requiredReward is the reward for each unit that an edge is required to carry.
const requiredReward = 10_000

func (n *network) vertex() int {
	n.vertices++
	return n.vertices - 1
}

func (n *network) connect(from, to, low, high, cost int) {
	n.edges = append(n.edges,
		edge{from, to, low, cost - requiredReward}, edge{to, from, 0, requiredReward - cost}, edge{from, to, high - low, cost}, edge{to, from, 0, -cost})
}

func (n *network) cheapest(source, sink, units int) (cost int) {
	for range units {
		distance, via := slices.Repeat([]int{math.MaxInt32}, n.vertices), make([]int, n.vertices)
		distance[source] = 0
		for improved := true; improved; {
			improved = false
			for i, e := range n.edges {
				if e.room > 0 && distance[e.from] != math.MaxInt32 && distance[e.from]+e.cost < distance[e.to] {
					distance[e.to], via[e.to], improved = distance[e.from]+e.cost, i, true
				}
			}
		}
		for v := sink; v != source; v = n.edges[via[v]].from {
			n.edges[via[v]].room--
			n.edges[via[v]^1].room++
		}
		cost += distance[sink]
	}
	return (cost%requiredReward + requiredReward) % requiredReward
}

// fewestCopies solves the next change partition by partition.
func (h *history) fewestCopies() int {
	ns, partitions, replicas := newNodeSet(h.nodes), h.ring.Settings().Partitions, min(h.replicas, len(h.nodes))
	counts := newBounds(ns.fairQuotas(partitions, replicas), 0)
	fewest, most := ns.zoneLimits(replicas)
	n := network{vertices: len(h.nodes)}
	source, sink := n.vertex(), n.vertex()
	for p := range partitions {
		part, owners := n.vertex(), h.ring.RangeOf(ring.PartitionSpan(p, partitions).First).Owners
		n.connect(source, part, 0, replicas, 0)
		for z, nodes := range ns.zones {
			zone := n.vertex()
			n.connect(part, zone, fewest[z], most[z], 0)
			for _, v := range nodes {
				cost := 1
				if slices.Contains(owners, h.nodes[v].ID) {
					cost = 0
				}
				n.connect(zone, int(v), 0, 1, cost)
			}
		}
	}
	for v := range h.nodes {
		n.connect(v, sink, counts.low[v], counts.high[v], 0)
	}
	return n.cheapest(source, sink, partitions*replicas)
}

// setRandomOwners gives every partition any owners at all, as an import might.
func (h *history) setRandomOwners(rnd *rand.Rand) {
	ranges := make([]ring.Range, h.ring.Settings().Partitions)
	for p := range ranges {
		ranges[p].Span = ring.PartitionSpan(p, len(ranges))
		for _, v := range rnd.Perm(len(h.nodes))[:1+rnd.IntN(min(h.replicas, len(h.nodes)))] {
			ranges[p].Owners = append(ranges[p].Owners, h.nodes[v].ID)
		}
	}
	h.set(ranges)
}

// changeAnything changes members, and at times zones, replicas and who replaces whom.
func (h *history) changeAnything(rnd *rand.Rand, zones, most int) {
	h.changeMembers(rnd, zones, most)
	n := &h.nodes[rnd.IntN(len(h.nodes))]
	switch rnd.IntN(6) {
	case 0:
		h.replicas = 1 + rnd.IntN(5)
	case 1:
		n.Zone = zoneName(rnd.IntN(60), zones)
	case 2:
		n.Zone = ""
	case 3:
		old := n.ID
		h.heirs = map[string]string{old: h.join(zoneName(rnd.IntN(60), zones), 1)}
		h.leave(old)
	}
}

func TestEveryChangeCopiesAsLittleAsAnExactSolver(t *testing.T) {
	for seed := range uint64(100) {
		rnd := rand.New(rand.NewPCG(seed, 3))
		partitions, zones := 1+rnd.IntN(40), rnd.IntN(6)
		h := balancedHistory(t, partitions, 1+rnd.IntN(4)).grow(1+rnd.IntN(8), zones)
		h.place()
		for i := range 25 {
			if rnd.IntN(8) == 0 {
				h.setRandomOwners(rnd)
			}
			h.changeAnything(rnd, zones, 12)
			want := h.fewestCopies()
			copies := h.place().moved * float64(partitions*min(h.replicas, len(h.nodes)))
			require.InDelta(t, want, copies, 1e-6, "seed %d, change %d", seed, i)
			h.requireBalanced()
		}
	}
}
