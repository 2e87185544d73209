package placement

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

// age makes one change: a join or a leave that keeps the ring at about its size, or a new weight.
func (h *history) age(rnd *rand.Rand, nodes, zones int) {
	some := &h.nodes[rnd.IntN(len(h.nodes))]
	switch {
	case rnd.IntN(5) == 0:
		some.Weight = []float64{0.5, 1, 1.5, 2}[rnd.IntN(4)]
	case rnd.IntN(10) < nodes+5-len(h.nodes):
		h.grow(1, zones)
	default:
		h.leave(some.ID)
	}
}

// Cutting the longest block for each move ends with over twice these numbers of ranges.
func TestRangesStayFewAsARingAges(t *testing.T) {
	const nodes, partitions, changes = 30, 8192, 150
	for _, c := range []struct{ replicas, zones, mostRanges int }{{1, 0, 650}, {3, 0, 2700}, {3, 3, 1300}, {2, 3, 2700}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			rnd := rand.New(rand.NewPCG(0, 6))
			h := balancedHistory(t, partitions, c.replicas).grow(nodes, c.zones)
			h.place()
			var moved, least float64
			for i := range changes {
				h.age(rnd, nodes, c.zones)
				s := h.place()
				moved, least = moved+s.moved, least+s.Least
				if i%10 == 0 {
					h.requireBalanced()
				}
			}
			require.LessOrEqual(t, h.ring.NumRanges(), c.mostRanges)
			require.LessOrEqual(t, moved, 1.01*least)
		})
	}
}

func TestAJoinGathersWhatALeaveScattered(t *testing.T) {
	for _, replicas := range []int{1, 3} {
		h := balancedHistory(t, 16384, replicas).grow(100, 0)
		h.place()
		fresh := h.ring.NumRanges()
		h.leave(h.nodes[40].ID)
		h.place()
		scattered := h.ring.NumRanges() - fresh
		h.grow(1, 0).place()
		h.requireBalanced()
		require.Greater(t, scattered, 90)
		require.Less(t, h.ring.NumRanges()-fresh, scattered/5)
	}
}
