package placement

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
)

func eachPlacement(t *testing.T, test func(t *testing.T, start func(replicas int) *history)) {
	for _, name := range []string{"balanced", "load", "tokens"} {
		t.Run(name, func(t *testing.T) {
			test(t, func(replicas int) *history {
				return newHistory(t, func(s *ring.Settings) {
					s.Partitions, s.VNodes, s.Replicas = 300, 8, replicas
					switch name {
					case "load":
						s.BalanceBy = ring.ByLoad
					case "tokens":
						s.Placement = ring.Tokens
					}
				})
			})
		})
	}
}

func (h *history) setAllUp() {
	for v := range h.nodes {
		h.nodes[v].Up = true
	}
}

// requireConstraints checks a step against the nodes that are down and the pins.
func (h *history) requireConstraints(s step, pinned ring.Spans) {
	up := 0
	for _, n := range h.nodes {
		if n.Up {
			up++
		}
	}
	for before, after := range ring.Zip(s.before, s.Ranges) {
		if pinned.Overlaps(before.Span) {
			require.Equal(h.t, before.Owners, after.Owners, "a pinned range keeps its owners")
			continue
		}
		survivors := slices.DeleteFunc(slices.Clone(before.Owners), func(id string) bool { return h.node(id) == nil })
		if n := len(after.Owners); n > h.replicas || n < max(min(h.replicas, max(up, len(survivors))), 1) {
			h.t.Fatalf("%v became %v, with %d replicas and %d nodes up", before.Owners, after.Owners, h.replicas, up)
		}
		for _, id := range after.Owners {
			if !h.node(id).Up && !slices.Contains(survivors, id) && (up > 0 || len(survivors) > 0) {
				h.t.Fatalf("%s is down and was given a range", id)
			}
		}
	}
}

func TestHistoriesWithDownNodesAndPins(t *testing.T) {
	eachPlacement(t, func(t *testing.T, start func(int) *history) {
		for seed := range uint64(40) {
			rnd := rand.New(rand.NewPCG(seed, 6))
			zones := rnd.IntN(5)
			h := start(1+rnd.IntN(3)).grow(5, zones)
			h.place()
			for range 25 {
				h.changeAnything(rnd, zones, 12)
				h.load = make([]float64, 300)
				for p := range h.load {
					h.load[p] = rnd.ExpFloat64()
				}
				free, err := Place(h.request())
				require.NoError(t, err)
				require.False(t, free.Constrained)

				for range rnd.IntN(4) {
					h.nodes[rnd.IntN(len(h.nodes))].Up = false
				}
				var pinned ring.Spans
				for rg := range h.ring.All() {
					if seed%2 == 0 && rnd.IntN(5) == 0 && !slices.ContainsFunc(rg.Owners, func(id string) bool { return h.node(id) == nil }) {
						pinned = pinned.Add(rg.Span)
					}
				}
				h.pinned = pinned
				s := h.place()
				h.requireConstraints(s, pinned)
				if differences, _ := ring.Diff(free.Ranges, s.Ranges); !s.Constrained {
					require.Empty(t, differences, "seed %d", seed)
				}
				// A coordinator that tries again while nothing has changed must come to rest.
				for round := 0; len(s.moves) > 0; round++ {
					require.Less(t, round, 30, "seed %d", seed)
					h.pinned = pinned
					s = h.place()
				}

				h.setAllUp()
				if rnd.IntN(2) == 0 {
					h.place()
					h.requireSpread()
					if settings := h.ring.Settings(); settings.Placement == ring.Balanced && settings.BalanceBy == ring.BySpace {
						h.requireBalanced()
					}
				}
			}
		}
	})
}

func TestBeingDownMovesNothing(t *testing.T) {
	eachPlacement(t, func(t *testing.T, start func(int) *history) {
		h := start(3).grow(7, 3)
		h.place()
		for v := range h.nodes {
			h.nodes[v].Up = false
			s := h.place()
			assert.Empty(t, s.moves)
			assert.False(t, s.Constrained)
		}
	})
}

func TestDownNodeGetsItsShareOfALeaveLater(t *testing.T) {
	eachPlacement(t, func(t *testing.T, start func(int) *history) {
		h := start(1).grow(4, 0)
		h.place()
		down, share := h.nodes[0].ID, h.ring.Share(h.nodes[0].ID)
		h.nodes[0].Up = false
		h.leave(h.nodes[1].ID)
		assert.True(t, h.place().Constrained)
		assert.InDelta(t, share, h.ring.Share(down), 1e-12)
		h.setAllUp()
		h.load = slices.Repeat([]float64{1}, 300)
		assert.False(t, h.place().Constrained)
		assert.Greater(t, h.ring.Share(down), share)
	})
}

func TestFewerReplicasDropDownOwnersFirst(t *testing.T) {
	eachPlacement(t, func(t *testing.T, start func(int) *history) {
		h := start(3).grow(5, 0)
		h.place()
		h.nodes[2].Up, h.replicas = false, 2
		assert.True(t, h.place().Constrained)
		assert.Zero(t, h.ring.Share(h.nodes[2].ID))
		h.requireSpread()
	})
}

func TestRangesStayShortWhenOnlyDownNodesCouldFillThem(t *testing.T) {
	eachPlacement(t, func(t *testing.T, start func(int) *history) {
		h := start(3).grow(4, 0)
		h.place()
		h.nodes[0].Up = false
		h.leave(h.nodes[1].ID)
		s := h.place()
		h.requireConstraints(s, nil)
		assert.True(t, s.Constrained)
		assert.True(t, slices.ContainsFunc(s.Ranges, func(rg ring.Range) bool { return len(rg.Owners) == 2 }))
	})
}

func TestEveryRangeHasAnOwnerWhenNoNodeIsUp(t *testing.T) {
	eachPlacement(t, func(_ *testing.T, start func(int) *history) {
		h := start(1).grow(3, 0)
		for v := range h.nodes {
			h.nodes[v].Up = false
		}
		h.requireConstraints(h.place(), nil)
		h.leave(h.nodes[0].ID)
		heir := h.join("", 1)
		h.node(heir).Up, h.heirs = false, map[string]string{"n00001": heir}
		h.requireConstraints(h.place(), nil)
	})
}
