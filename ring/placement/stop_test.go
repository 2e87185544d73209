package placement

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
)

func closedChannel() <-chan struct{} {
	stop := make(chan struct{})
	close(stop)
	return stop
}

func TestAStoppedPlacementHasNoTarget(t *testing.T) {
	req := balancedHistory(t, 1024, 3).grow(10, 0).request()
	req.Stop = closedChannel()
	_, err := Place(req)
	require.ErrorIs(t, err, ErrStopped)
}

func TestEachLongSearchHeedsStop(t *testing.T) {
	for name, search := range map[string]func(l *layout, req Request, fair []float64){
		"spreading": func(l *layout, _ Request, fair []float64) {
			l.replicas++
			l.spreadOwners(newBounds(fair, 0), newBounds(fair, 0), false)
		},
		"the flow": func(l *layout, _ Request, fair []float64) {
			counts := newBounds(fair, 0)
			l.wantWithinZones(counts, l.count, l.partitions, l.replicas)
			l.newFlow(counts, ofReplicas).run(nil)
		},
		"by load": func(l *layout, req Request, fair []float64) { l.balanceLoad(req, fair) },
	} {
		h := loadHistory(t, ring.Shared, 1024, 1).grow(10, 0)
		h.place()
		h.grow(6, 0).load = zipf(1, 1024, 0.8)
		moves := func(stop <-chan struct{}) bool {
			ns := newNodeSet(h.nodes)
			ns.stop = stop
			l := newLayout(h.request(), ns, false)
			search(l, h.request(), ns.fairQuotas(l.partitions, l.replicas))
			return !slices.Equal(l.count, l.oldCount)
		}
		require.True(t, moves(nil), name)
		require.False(t, moves(closedChannel()), name)
	}
}
