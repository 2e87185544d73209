package balance_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/transition"
	"github.com/ringward/ringward/transition/balance"
)

// The Balancer is tested over simulated days in transition/load_test.go, where
// the state machine carries its rebalances out.

// ringOf returns a ring that is balanced by load, with these owners for each partition.
func ringOf(t *testing.T, handoff ring.Handoff, owners [][]string) *ring.Ring {
	settings := ring.Defaults()
	settings.Handoff = handoff
	settings.BalanceBy = ring.ByLoad
	settings.Partitions = len(owners)
	settings.Replicas = len(owners[0])
	delta := ring.Delta{Name: "r", UID: "uid", Epoch: 1, Phase: ring.Stable, Settings: &settings}
	for p, ids := range owners {
		delta.Ranges = append(delta.Ranges, ring.Range{Span: ring.PartitionSpan(p, len(owners)), Owners: ids})
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(owners...)))) {
		delta.Nodes = append(delta.Nodes, ring.Node{ID: id, Addr: id, Weight: 1, State: ring.Active, Up: true})
	}
	r, err := ring.Build(&delta)
	require.NoError(t, err)
	return r
}

func reportOf(reporter string, rates []float64) *balance.Report {
	return &balance.Report{Reporter: reporter, Rates: transition.PackRates(slices.All(rates))}
}
