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

// requireBalanced checks everything that a target promises while all nodes are up.
func (h *history) requireBalanced() {
	h.requireSpread()
	replicas := min(h.replicas, len(h.nodes))
	quotas := newNodeSet(h.nodes).fairQuotas(h.ring.Settings().Partitions, replicas)
	all, primaries := h.counts()
	for v, n := range h.nodes {
		if math.Abs(float64(all[n.ID])-quotas[v]) >= 1 || math.Abs(float64(primaries[n.ID])-quotas[v]/float64(replicas)) >= 2 {
			h.t.Fatalf("%s has %d partitions and is the primary of %d, with a quota of %v", n.ID, all[n.ID], primaries[n.ID], quotas[v])
		}
	}
	again := h.place()
	require.Empty(h.t, again.moves, "placing again changes nothing")
	require.False(h.t, again.Constrained)
}

func TestHistoriesStayBalancedAndMoveLittle(t *testing.T) {
	for _, c := range []struct{ partitions, replicas, zones, nodes int }{
		{4096, 1, 0, 30}, {1000, 1, 3, 30}, {1024, 2, 0, 12}, {1024, 3, 0, 30}, {1024, 3, 3, 30}, {16384, 3, 3, 12},
		{1024, 3, 4, 30}, {1024, 3, 5, 20}, {1024, 2, 3, 20}, {1024, 3, 2, 20}, {1024, 5, 3, 20},
	} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			var moved, least float64
			for seed := range uint64(2) {
				rnd := rand.New(rand.NewPCG(seed, 1))
				h := balancedHistory(t, c.partitions, c.replicas).grow(c.nodes/2, c.zones)
				assert.Zero(t, h.place().Least, "first members copy nothing")
				for range 50 {
					h.changeMembers(rnd, c.zones, c.nodes)
					if rnd.IntN(10) == 0 {
						h.nodes[rnd.IntN(len(h.nodes))].Zone = zoneName(rnd.IntN(60), c.zones)
					}
					s := h.place()
					h.requireBalanced()
					require.False(t, s.Constrained)
					if c.replicas == 1 {
						require.InDelta(t, s.Least, s.moved, 1e-9)
					}
					moved, least = moved+s.moved, least+s.Least
				}
			}
			t.Logf("moved %.4f times the bound", moved/least)
			assert.LessOrEqual(t, moved, 1.05*least)
		})
	}
}

func TestThreeBecomeFour(t *testing.T) {
	for replicas, mostMoves := range map[int]int{1: 3, 2: 8, 3: 8} {
		h := balancedHistory(t, 16384, replicas).grow(3, 0)
		h.place()
		joined := h.join("", 1)
		s := h.place()
		assert.Equal(t, 0.25, s.moved)
		assert.Equal(t, 0.25, s.Least)
		assert.LessOrEqual(t, len(s.moves), mostMoves*replicas, "a move is a few long ranges")
		assert.Empty(t, s.Notes)
		for _, m := range s.moves {
			assert.Contains(t, m.To, joined)
		}
		h.requireBalanced()
	}
}

func TestJoinsLeaveOtherRangesAlone(t *testing.T) {
	for _, c := range []struct{ replicas, zones int }{{1, 0}, {3, 0}, {3, 3}, {3, 5}} {
		h := balancedHistory(t, 16384, c.replicas).grow(6, c.zones)
		h.place()
		var changed, others float64
		for range 40 {
			joined := h.join(zoneName(h.joined, c.zones), 1)
			for _, m := range h.place().moves {
				changed += m.Fraction()
				if !slices.Contains(m.To, joined) {
					others += m.Fraction()
				}
			}
		}
		h.requireBalanced()
		t.Logf("%+v: %.4f of what changed was without the new node; %d ranges", c, others/changed, h.ring.NumRanges())
		assert.LessOrEqual(t, others/changed, 0.005)
	}
}

func TestAHundredJoinAtOnce(t *testing.T) {
	h := balancedHistory(t, 16384, 1).grow(3, 0)
	h.place()
	s := h.grow(100, 0).place()
	h.requireBalanced()
	assert.InDelta(t, s.Least, s.moved, 1e-12)
	assert.LessOrEqual(t, h.ring.NumRanges(), 106)
}

func TestQuotas(t *testing.T) {
	type node struct {
		zone       string
		weight     float64
		partitions int
	}
	for name, c := range map[string]struct {
		replicas int
		nodes    []node
		note     string
	}{
		"by weight":                 {1, []node{{"", 1, 100}, {"", 2, 200}, {"", 9, 900}}, ""},
		"zones and one replica":     {1, []node{{"a", 5, 1000}, {"b", 1, 200}}, ""},
		"one zone is no constraint": {2, []node{{"a", 1, 600}, {"a", 1, 600}, {"a", 2, 1200}}, ""},
		"no zone is a zone apart":   {2, []node{{"a", 1, 600}, {"a", 1, 600}, {"", 1, 600}, {"", 1, 600}}, ""},
		"a heavy node":              {2, []node{{"", 10, 1200}, {"", 1, 300}, {"", 3, 900}}, `weight of "n00001"`},
		"a heavy zone": {
			2, []node{{"a", 6, 900}, {"a", 2, 300}, {"b", 1, 400}, {"c", 2, 800}},
			`zone "a" has 72.73% of the weight and gets 50.00% of the replicas`,
		},
		"a light zone when zones are few": {3, []node{{"a", 1, 800}, {"a", 1, 800}, {"a", 1, 800}, {"b", 0.1, 1200}}, `zone "b"`},
		"two zones share three replicas":  {3, []node{{"a", 1, 900}, {"a", 1, 900}, {"b", 1, 900}, {"b", 1, 900}}, ""},
		"extreme weights":                 {1, []node{{"", ring.MinWeight, 0}, {"", ring.MaxWeight, 1200}}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			h := balancedHistory(t, 1200, c.replicas)
			for _, n := range c.nodes {
				h.join(n.zone, n.weight)
			}
			notes := h.place().Notes
			h.requireBalanced()
			all, _ := h.counts()
			for v, n := range c.nodes {
				assert.Equal(t, n.partitions, all[h.nodes[v].ID], "node %d", v)
			}
			if c.note == "" {
				assert.Empty(t, notes)
			} else {
				assert.Contains(t, fmt.Sprint(notes), c.note)
			}
		})
	}
}

func TestSmallRings(t *testing.T) {
	h := balancedHistory(t, 1, 1)
	only := h.join("", 1)
	assert.Equal(t, []ring.Range{{Span: ring.Everything, Owners: []string{only}}}, h.place().Ranges)
	assert.Empty(t, h.grow(5, 0).place().moves, "one partition has nothing to share")
	h.nodes = nil
	assert.Equal(t, []ring.Range{{Span: ring.Everything}}, h.place().Ranges)

	h = balancedHistory(t, 16384, 3).grow(2, 0)
	assert.Equal(t, []string{"ranges have 2 of 3 replicas until more nodes join"}, h.place().Notes)
	h.requireBalanced()
	assert.InDelta(t, 1.0/3, h.grow(1, 0).place().moved, 1e-12)
	h.requireBalanced()
	for len(h.nodes) > 1 {
		h.leave(h.nodes[0].ID)
		assert.Zero(t, h.place().moved)
		h.requireBalanced()
	}
}

func TestHeirTakesOverAndNothingElseMoves(t *testing.T) {
	rnd := rand.New(rand.NewPCG(1, 4))
	for _, replicas := range []int{1, 3} {
		h := balancedHistory(t, 1000, replicas).grow(9, 4)
		for range 20 {
			h.changeMembers(rnd, 4, 15)
			h.place()
			old := h.nodes[rnd.IntN(len(h.nodes))]
			h.leave(old.ID)
			heir := h.join(old.Zone, old.Weight)
			h.heirs = map[string]string{old.ID: heir}
			for _, m := range h.place().moves {
				want := slices.Clone(m.From)
				require.Contains(t, want, old.ID)
				want[slices.Index(want, old.ID)] = heir
				require.Equal(t, want, m.To)
			}
		}
	}
}

func TestPlaceIsDeterministic(t *testing.T) {
	rnd := rand.New(rand.NewPCG(1, 5))
	h := balancedHistory(t, 1000, 3).grow(12, 4)
	for range 40 {
		h.changeAnything(rnd, 4, 20)
		first, err := Place(h.request())
		require.NoError(t, err)
		require.Equal(t, first, h.place().Target)
	}
}

func TestLargestRing(t *testing.T) {
	h := balancedHistory(t, ring.MaxRanges, 3).grow(ring.MaxNodes-1, 3)
	h.place()
	s := h.grow(1, 3).place()
	h.requireBalanced()
	assert.InEpsilon(t, s.Least, s.moved, 0.05)
	_, err := Place(h.grow(1, 3).request())
	assert.ErrorContains(t, err, "at most 10000 nodes")
}
