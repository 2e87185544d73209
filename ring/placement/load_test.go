package placement

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
)

func loadHistory(t testing.TB, handoff ring.Handoff, partitions, replicas int) *history {
	return newHistory(t, func(s *ring.Settings) {
		s.Handoff, s.Partitions, s.Replicas, s.BalanceBy = handoff, partitions, replicas, ring.ByLoad
	})
}

// zipf returns the rates of partitions over which 100,000 keys are scattered.
func zipf(seed uint64, partitions int, exponent float64) []float64 {
	rnd := rand.New(rand.NewPCG(seed, 7))
	rates := make([]float64, partitions)
	for rank := range 100_000 {
		rates[rnd.IntN(partitions)] += math.Exp(-exponent * math.Log(float64(rank+1)))
	}
	return rates
}

func (h *history) placeWith(rates []float64) step {
	h.load = rates
	return h.place()
}

func (h *history) imbalance(rates []float64) float64 { return MeasureLoad(h.ring, rates).Imbalance }

// changed is the fraction of partitions that moved or were reordered.
func (s step) changed() (fraction float64) {
	for _, m := range s.moves {
		fraction += m.Fraction()
	}
	return fraction
}

func (h *history) requireMaxPartitions() {
	all, _ := h.counts()
	for v, quota := range newNodeSet(h.nodes).fairQuotas(h.ring.Settings().Partitions, min(h.replicas, len(h.nodes))) {
		require.LessOrEqual(h.t, float64(all[h.nodes[v].ID]), max(2*quota+epsilon, math.Ceil(quota)))
	}
}

func TestOneRebalanceEvensOutZipfLoad(t *testing.T) {
	for _, exponent := range []float64{0.7, 0.9, 0.99, 1.2} {
		for _, c := range []struct {
			handoff                ring.Handoff
			nodes, replicas, zones int
		}{{ring.Shared, 20, 1, 0}, {ring.Shared, 100, 1, 0}, {ring.Shared, 20, 3, 3}, {ring.Shared, 100, 3, 3}, {ring.Timed, 20, 3, 3}, {ring.Timed, 100, 3, 3}} {
			var bySpace, byLoad, changed, copied float64
			for seed := range uint64(3) {
				rates := zipf(seed, 16384, exponent)
				h := loadHistory(t, c.handoff, 16384, c.replicas).grow(c.nodes, c.zones)
				h.place()
				bySpace = max(bySpace, h.imbalance(rates))
				s := h.placeWith(rates)
				byLoad, changed, copied = max(byLoad, h.imbalance(rates)), max(changed, s.changed()), max(copied, s.moved)
				h.requireSpread()
				h.requireMaxPartitions()
				assert.Empty(t, h.placeWith(rates).moves, "the same load moves nothing more")
				assert.Empty(t, h.place().moves, "unknown load undoes nothing")
			}
			t.Logf("zipf %.2f %+v, worst of 3: by space %.3f, by load %.3f, %.2f%% of partitions changed, %.2f%% of replicas copied",
				exponent, c, bySpace, byLoad, 100*changed, 100*copied)
			assert.LessOrEqual(t, byLoad, 1.05)
			assert.Less(t, changed, 0.1)
		}
	}
}

func TestNoiseMovesNothingAndAShiftIsFollowed(t *testing.T) {
	h := loadHistory(t, ring.Shared, 4096, 1).grow(20, 0)
	h.place()
	rates := zipf(1, 4096, 0.8)
	require.NotEmpty(t, h.placeWith(rates).moves)
	rnd := rand.New(rand.NewPCG(1, 1))
	for range 288 { // a day, every five minutes
		noisy := slices.Clone(rates)
		for p := range noisy {
			noisy[p] *= 0.96 + 0.08*rnd.Float64()
		}
		require.Empty(t, h.placeWith(noisy).moves)
	}
	shifted := zipf(2, 4096, 0.8)
	require.Greater(t, h.imbalance(shifted), 1.1)
	h.placeWith(shifted)
	assert.LessOrEqual(t, h.imbalance(shifted), LoadTolerance)
}

func TestReorderingComesBeforeCopying(t *testing.T) {
	h := loadHistory(t, ring.Timed, 4096, 3).grow(12, 3)
	h.place()
	rates := zipf(3, 4096, 0.7)
	s := h.placeWith(rates)
	assert.NotEmpty(t, s.moves)
	assert.Zero(t, s.moved)
	assert.LessOrEqual(t, h.imbalance(rates), LoadTolerance)
}

func TestTwoHotPartitionsArePulledApart(t *testing.T) {
	h := loadHistory(t, ring.Shared, 4000, 1).grow(20, 0)
	h.place()
	rates := slices.Repeat([]float64{1}, 4000)
	rates[0], rates[1] = 150, 150
	require.Equal(t, h.ring.RangeOf(0), h.ring.RangeOf(ring.PartitionSpan(1, 4000).First))
	h.placeWith(rates)
	assert.LessOrEqual(t, h.imbalance(rates), LoadTolerance)
}

func TestLoadFollowsWeights(t *testing.T) {
	h := loadHistory(t, ring.Shared, 4096, 1).grow(10, 0)
	heavy := h.join("", 3)
	h.place()
	rates := zipf(4, 4096, 0.8)
	h.placeWith(rates)
	loads := MeasureLoad(h.ring, rates)
	assert.LessOrEqual(t, loads.Imbalance, LoadTolerance)
	require.Equal(t, heavy, loads.Nodes[10].ID)
	assert.InEpsilon(t, sum(rates)*3/13, loads.Nodes[10].Load, 0.1)
}

func TestLimitsOnMovesAndPartitionsHoldUnderExtremeLoad(t *testing.T) {
	h := loadHistory(t, ring.Shared, 1000, 1).grow(10, 0)
	h.place()
	rates := make([]float64, 1000)
	for p := range 500 {
		rates[p] = 1
	}
	first := h.placeWith(rates)
	assert.InDelta(t, 0.099, first.changed(), 1e-9)
	assert.Contains(t, fmt.Sprint(first.Notes), "busiest node")
	h.placeWith(rates)
	h.placeWith(rates)
	assert.LessOrEqual(t, h.imbalance(rates), LoadTolerance)

	// All that is cold would go to the one node that has no hot partition.
	h = loadHistory(t, ring.Shared, 1000, 1).grow(10, 0)
	h.place()
	rates = slices.Repeat([]float64{1}, 1000)
	for p := 0; p < 900; p += 100 {
		rates[p] = 500
	}
	for range 5 {
		h.placeWith(rates)
		h.requireMaxPartitions()
	}
	all, _ := h.counts()
	assert.Greater(t, all[h.ring.RangeOf(math.MaxUint64).Owners[0]], 190)
}

func TestMembershipKeepsLoadMoves(t *testing.T) {
	for _, replicas := range []int{1, 3} {
		h := loadHistory(t, ring.Shared, 4096, replicas).grow(20, 0)
		h.place()
		rates := zipf(5, 4096, 0.9)
		h.placeWith(rates)

		joined := h.join("", 1)
		s := h.place()
		assert.InDelta(t, 1.0/21, s.moved, 0.001)
		for _, m := range s.moves {
			require.Contains(t, m.To, joined)
		}
		h.leave("n00003")
		for _, m := range h.place().moves {
			if replicas == 1 {
				require.Contains(t, m.From, "n00003")
			}
		}
		h.leave("n00004")
		h.heirs = map[string]string{"n00004": h.join("", 1)}
		for _, m := range h.place().moves {
			require.Contains(t, m.From, "n00004")
		}

		h.leave("n00005")
		h.grow(3, 0).placeWith(rates)
		assert.LessOrEqual(t, h.imbalance(rates), LoadTolerance)
	}
}

func TestLoadHistoriesSettle(t *testing.T) {
	for seed := range uint64(12) {
		rnd := rand.New(rand.NewPCG(seed, 2))
		partitions, zones := []int{7, 64, 500}[seed%3], rnd.IntN(5)
		h := loadHistory(t, []ring.Handoff{ring.Shared, ring.Timed}[seed%2], partitions, 1+rnd.IntN(3)).grow(6, zones)
		for range 15 {
			rates := make([]float64, partitions)
			for p := range rates {
				rates[p] = math.Pow(rnd.ExpFloat64(), 3)
			}
			h.changeMembers(rnd, zones, 12)
			h.placeWith(rates)
			for round := 0; ; round++ {
				require.Less(t, round, 20, "steady load must stop causing moves")
				h.requireSpread()
				h.requireMaxPartitions()
				before := h.imbalance(rates)
				if len(h.placeWith(rates).moves) == 0 {
					break
				}
				require.LessOrEqual(t, h.imbalance(rates), before+1e-9, "seed %d", seed)
			}
		}
	}
}

func TestMeasureLoad(t *testing.T) {
	h := newHistory(t, func(s *ring.Settings) { s.Placement = ring.Tokens })
	assert.Zero(t, h.imbalance([]float64{1, 2}), "no members")
	h.add("a", "", 1, 3<<62-1)
	h.add("b", "", 3, math.MaxUint64)
	h.place()
	assert.Zero(t, h.imbalance(nil))
	assert.Equal(t, Loads{Nodes: []NodeLoad{{"a", 10, 3}, {"b", 2, 9}}, Serving: 1, Hottest: 8, Imbalance: 1.25}, MeasureLoad(h.ring, []float64{8, 4}))
}

func TestEveryOwnerOfASharedRingIsCharged(t *testing.T) {
	measure := func(handoff ring.Handoff) Loads {
		h := loadHistory(t, handoff, 2, 2)
		h.add("a", "alone", 1)
		h.add("b", "pair", 1)
		h.add("c", "pair", 1)
		h.set([]ring.Range{
			{Span: ring.PartitionSpan(0, 2), Owners: []string{"a", "b"}},
			{Span: ring.PartitionSpan(1, 2), Owners: []string{"c", "a"}},
		})
		return MeasureLoad(h.ring, []float64{8, 4})
	}
	assert.Equal(t, Loads{Nodes: []NodeLoad{{"a", 6, 6}, {"b", 4, 3}, {"c", 2, 3}}, Serving: 2, Hottest: 4, Imbalance: 1}, measure(ring.Shared),
		"a is alone in its zone, so half of all load is fair")
	assert.Equal(t, Loads{Nodes: []NodeLoad{{"a", 8, 4}, {"b", 0, 4}, {"c", 4, 4}}, Serving: 1, Hottest: 8, Imbalance: 1}, measure(ring.Timed))
}

func TestASharedRingIsRebalancedByMovesAndNotByReordering(t *testing.T) {
	h := loadHistory(t, ring.Shared, 4096, 3).grow(12, 3)
	h.place()
	rates := zipf(3, 4096, 1)
	s := h.placeWith(rates)
	require.NotEmpty(t, s.moves)
	for _, m := range s.moves {
		assert.NotElementsMatch(t, m.From, m.To)
	}
	served := map[string]float64{}
	for p, rate := range rates {
		for _, id := range h.ring.RangeOf(ring.PartitionSpan(p, len(rates)).First).Owners {
			served[id] += rate
		}
	}
	for id, rate := range served {
		assert.LessOrEqual(t, rate, LoadTolerance*3*sum(rates)/12, id)
	}
}

func TestMalformedLoadIsRefused(t *testing.T) {
	h := loadHistory(t, ring.Shared, 2, 1).grow(2, 0)
	for _, h.load = range [][]float64{{1}, {1, -1}, {1, math.NaN()}, {1, math.Inf(1)}} {
		_, err := Place(h.request())
		assert.ErrorContains(t, err, "rates")
	}
}
