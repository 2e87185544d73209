package placement

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
)

// placeCordoned places as a join or a leave does, with some nodes cordoned or drained.
func (h *history) placeCordoned(cordoned, drained []string) step {
	req := h.request()
	req.Rebalance = false
	req.Cordoned = cordoned
	req.Drained = drained
	return h.placeAs(req)
}

func (h *history) ids() (ids []string) {
	for _, n := range h.nodes {
		ids = append(ids, n.ID)
	}
	return ids
}

func TestReplacingACordonedFleetMovesEachPartitionOnce(t *testing.T) {
	for _, shape := range []struct{ replicas, zones int }{{1, 0}, {1, 3}, {3, 0}, {3, 3}} {
		for _, allJoinFirst := range []bool{false, true} {
			t.Run(fmt.Sprint(shape, allJoinFirst), func(t *testing.T) {
				h := balancedHistory(t, 16384, shape.replicas).grow(6, shape.zones)
				h.place()
				old := h.ids()
				moved := 0.0
				join := func() { moved += h.grow(1, shape.zones).placeCordoned(old, nil).moved }
				leave := func(id string) {
					h.leave(id)
					moved += h.placeCordoned(old, nil).moved
				}
				for _, id := range old {
					join()
					if !allJoinFirst {
						leave(id)
					}
				}
				for _, id := range old {
					if allJoinFirst {
						leave(id)
					}
				}
				h.requireBalanced()
				require.InDelta(t, 1, moved, 0.01)
			})
		}
	}
}

func TestDrainedNodeHoldsNothingUntilItIsNeeded(t *testing.T) {
	eachPlacement(t, func(t *testing.T, start func(int) *history) {
		h := start(3).grow(4, 0)
		h.place()
		drained := h.ids()[:1]
		require.Empty(t, h.placeCordoned(nil, drained).Notes)
		require.Zero(t, h.ring.Share(drained[0]))

		h.leave(h.ids()[3])
		require.Contains(t, h.placeCordoned(nil, drained).Notes, "too few other nodes are up, so drained nodes hold ranges")
		require.InDelta(t, 1, h.ring.Share(drained[0]), 1e-9)

		h.grow(1, 0).placeCordoned(nil, drained)
		require.Zero(t, h.ring.Share(drained[0]))
		h.place()
		require.Greater(t, h.ring.Share(drained[0]), 0.5)
	})
}

func TestHistoriesWithCordons(t *testing.T) {
	eachPlacement(t, func(t *testing.T, start func(int) *history) {
		respected := 0
		for seed := range uint64(30) {
			rnd := rand.New(rand.NewPCG(seed, 7))
			zones := rnd.IntN(4)
			h := start(1+rnd.IntN(3)).grow(6, zones)
			h.place()
			for range 20 {
				h.changeMembers(rnd, zones, 12)
				h.setAllUp()
				h.nodes[rnd.IntN(len(h.nodes))].Up = rnd.IntN(3) > 0 || len(h.nodes) == 1
				pick := func(oneIn int) []string {
					return slices.DeleteFunc(h.ids(), func(string) bool { return rnd.IntN(oneIn) > 0 })
				}
				cordoned, drained := pick(3), pick(8)
				s := h.placeCordoned(cordoned, drained)
				h.requireConstraints(s, nil)
				gaveWay := slices.ContainsFunc(s.Notes, func(note string) bool { return note[:7] == "too few" })
				if gaveWay {
					continue
				}
				respected++
				for before, after := range ring.Zip(s.before, s.Ranges) {
					for _, id := range after.Owners {
						require.NotContains(t, drained, id)
						require.False(t, slices.Contains(cordoned, id) && !slices.Contains(before.Owners, id), "%s is cordoned and was given a range", id)
					}
				}
			}
		}
		require.Greater(t, respected, 400)
	})
}

// A drained node holds ranges if too few others were up, or while it is being uncordoned.
func TestAPinnedRangeKeepsItsDrainedOwner(t *testing.T) {
	for _, replicas := range []int{1, 3} {
		h := balancedHistory(t, 64, replicas).grow(5, 0)
		h.place()
		req := h.request()
		req.Drained = h.ids()[:1]
		req.Pinned = ring.Spans{ring.Everything}
		target, err := Place(req)
		require.NoError(t, err)
		for before, after := range req.Ring.Zip(target.Ranges) {
			require.Equal(t, before.Owners, after.Owners)
		}
	}
}

func TestADrainedHeirInheritsNothing(t *testing.T) {
	h := balancedHistory(t, 64, 1).grow(3, 0)
	h.place()
	old := h.ids()[0]
	h.grow(1, 0).leave(old)
	heir := h.ids()[2]
	req := h.request()
	req.Rebalance = false
	req.Heirs = map[string]string{old: heir}
	req.Drained = []string{heir}
	target, err := Place(req)
	require.NoError(t, err)
	for _, rg := range target.Ranges {
		require.Len(t, rg.Owners, 1)
		require.NotEqual(t, heir, rg.Owners[0])
	}
}

func TestADrainedNodeWithAPinnedRangeTakesMoreIfNoOtherCan(t *testing.T) {
	h := balancedHistory(t, 64, 1).grow(2, 0)
	h.place()
	req := h.request()
	req.Drained = h.ids()
	first := req.Ring.Ranges()[0]
	req.Pinned = ring.Spans{first.Span}
	target, err := Place(req)
	require.NoError(t, err)
	for _, rg := range target.Ranges {
		require.Equal(t, first.Owners, rg.Owners)
	}
}
