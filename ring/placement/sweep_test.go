package placement

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
)

var loadShapes = flag.Uint64("load-shapes", 100, "how many random rings TestRebalanceKeepsUpWithAPlainSearch tries")

// randomShape returns a ring that is balanced by space, and skewed rates for it.
func randomShape(t testing.TB, seed uint64) (h *history, rates []float64, name string) {
	rnd := rand.New(rand.NewPCG(seed, 11))
	nodes, partitions := int(3*math.Pow(67, math.Pow(rnd.Float64(), 1.5))), 64<<rnd.IntN(9)
	replicas, zones, weighted := 1+rnd.IntN(3), rnd.IntN(5), rnd.IntN(3) == 0
	handoff := []ring.Handoff{ring.Timed, ring.Shared}[rnd.IntN(2)]
	h = loadHistory(t, handoff, partitions, replicas).grow(nodes, zones)
	if weighted {
		for v := range h.nodes {
			h.nodes[v].Weight = []float64{0.5, 1, 2, 3}[rnd.IntN(4)]
		}
	}
	h.place()
	name = fmt.Sprintf("seed %d: %s, %d nodes, %d partitions, %d replicas, %d zones, weighted %t", seed, handoff, nodes, partitions, replicas, zones, weighted)
	if rnd.IntN(2) == 0 {
		exponent := 0.6 + 0.8*rnd.Float64()
		return h, zipf(seed, partitions, exponent), fmt.Sprintf("%s, Zipf %.2f", name, exponent)
	}
	rates = slices.Repeat([]float64{1}, partitions)
	keys, heat := 2+rnd.IntN(9), (0.1+rnd.Float64())*float64(partitions)/float64(nodes)
	for range keys {
		rates[rnd.IntN(partitions)] += heat
	}
	return h, rates, fmt.Sprintf("%s, %d keys of %.1f", name, keys, heat)
}

// plainSearch returns the imbalance that is reached, within the same rules, by
// trying every way to take one partition off the busiest node, and making the best.
func plainSearch(h *history, rates []float64) float64 {
	ns, loads := newNodeSet(h.nodes), MeasureLoad(h.ring, rates)
	owners, freeSlots := make([][]int32, len(rates)), make([]int, len(ns.nodes))
	for v, quota := range ns.fairQuotas(len(rates), min(h.replicas, len(ns.nodes))) {
		freeSlots[v] = maxPartitions(quota)
	}
	for p := range rates {
		owners[p] = ns.appendWanted(nil, h.ring.RangeOf(ring.PartitionSpan(p, len(rates)).First).Owners)
		for _, v := range owners[p] {
			freeSlots[v]--
		}
	}
	ratio := func(v int32, more float64) float64 { return (loads.Nodes[v].Load + more) / loads.Limit(int(v)) }
	canServe := func(p int, u, v int32) bool {
		isIdleOwner := slices.Contains(owners[p][loads.Serving:], v)
		return isIdleOwner || freeSlots[v] > 0 && ns.fits(ns.vacancyLeftBy(owners[p], u), v)
	}
	for left := max((len(rates)-1)/10, 1); ; left-- {
		var u int32
		for v := range int32(len(ns.nodes)) {
			if ratio(v, 0) > ratio(u, 0) {
				u = v
			}
		}
		best, part, to := ratio(u, 0), -1, noNode
		if left == 0 || best <= loadGoal {
			return best
		}
		for p := range rates {
			rate := rates[p] / float64(loads.Serving)
			if ratio(u, -rate) >= best || !slices.Contains(owners[p][:loads.Serving], u) {
				continue
			}
			for v := range int32(len(ns.nodes)) {
				worse := max(ratio(u, -rate), ratio(v, rate))
				if worse < best-epsilon*epsilon && canServe(p, u, v) {
					best, part, to = worse, p, v
				}
			}
		}
		if to == noNode {
			return best
		}
		if !slices.Contains(owners[part], to) {
			freeSlots[u], freeSlots[to] = freeSlots[u]+1, freeSlots[to]-1
		}
		owners[part] = swapped(owners[part], u, to)
		loads.Nodes[u].Load -= rates[part] / float64(loads.Serving)
		loads.Nodes[to].Load += rates[part] / float64(loads.Serving)
	}
}

func TestRebalanceKeepsUpWithAPlainSearch(t *testing.T) {
	var behind, ahead int
	var worst, total, totalPlain float64
	for seed := range *loadShapes {
		h, rates, name := randomShape(t, seed)
		before, plain := h.imbalance(rates), max(plainSearch(h, rates), LoadTolerance)
		s := h.placeWith(rates)
		h.requireSpread()
		h.requireMaxPartitions()
		require.Less(t, s.changed(), 0.1, name)
		require.LessOrEqual(t, h.imbalance(rates), before+1e-9, name)
		require.Empty(t, h.place().moves, "%s: unknown load undoes nothing", name)

		after := max(h.imbalance(rates), LoadTolerance)
		assert.LessOrEqual(t, after, plain+0.02, "%s, from %.3f", name, before)
		worst, total, totalPlain = max(worst, after-plain), total+after, totalPlain+plain
		if after > plain+0.01 {
			behind++
		} else if after < plain-0.01 {
			ahead++
		}
	}
	t.Logf("of %d shapes, ahead by over 0.01 on %d and behind on %d, by %.3f at worst; mean imbalance %.4f against %.4f",
		*loadShapes, ahead, behind, worst, total/float64(*loadShapes), totalPlain/float64(*loadShapes))
}
