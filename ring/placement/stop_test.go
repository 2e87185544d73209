package placement

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
)

func TestAStoppedPlacementSearchesNoFurtherAndHasNoTarget(t *testing.T) {
	stop := make(chan struct{})
	close(stop)
	joined := balancedHistory(t, 1024, 3).grow(10, 0)
	joined.place()
	joined.grow(5, 0)
	loaded := loadHistory(t, ring.Shared, 1024, 1).grow(10, 0)
	loaded.place()
	loaded.load = zipf(1, 1024, 0.8)

	for name, h := range map[string]*history{"the flow": joined, "the search by load": loaded} {
		req, ns := h.request(), newNodeSet(h.nodes)
		_, moved := ring.Diff(h.ring.Ranges(), placeBalanced(req, ns, false).Ranges)
		require.Positive(t, moved, name)

		ns.stop = stop
		_, moved = ring.Diff(h.ring.Ranges(), placeBalanced(req, ns, false).Ranges)
		require.Zero(t, moved, name)

		req.Stop = stop
		_, err := Place(req)
		require.ErrorIs(t, err, ErrStopped, name)
	}
}
