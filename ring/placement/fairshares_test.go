package placement_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/placement"
)

func TestFairShares(t *testing.T) {
	in := func(zone string, weight float64) ring.Node { return ring.Node{Zone: zone, Weight: weight} }
	for name, c := range map[string]struct {
		nodes    []ring.Node
		replicas int
		want     []float64
	}{
		"by weight":               {[]ring.Node{in("a", 1), in("b", 3)}, 1, []float64{0.25, 0.75}},
		"one replica in a zone":   {[]ring.Node{in("a", 1), in("b", 1), in("b", 3)}, 2, []float64{1, 0.25, 0.75}},
		"one replica on a node":   {[]ring.Node{in("", 100), in("", 1), in("", 1)}, 2, []float64{1, 0.5, 0.5}},
		"fewer nodes than wanted": {[]ring.Node{in("", 1), in("", 2)}, 3, []float64{1, 1}},
	} {
		assert.InDeltaSlice(t, c.want, placement.FairShares(c.nodes, c.replicas), 1e-9, name)
	}
	assert.Empty(t, placement.FairShares(nil, 3))
}
