package placement

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
)

func TestKetamaRoundsAsFloat32Does(t *testing.T) {
	for weight, want := range map[float64]int{4: 31, 2: 15, 7: 56, 8: 63} {
		assert.Equal(t, want, ketamaDigests(weight, 25, 5), weight)
	}
	assert.Equal(t, 39, ketamaDigests(1, 25, 25))
	assert.Zero(t, ketamaDigests(1, 1001, 2))
}

func TestKetamaLabel(t *testing.T) {
	for id, want := range map[string]string{"name": "name", "a:11212": "a:11212", "a:11211": "a", "/a.sock": "/a.sock:", "/a:11211": "/a"} {
		assert.Equal(t, want, KetamaLabel(id))
	}
}

func TestKetamaGivesASharedPointToTheShorterLabel(t *testing.T) {
	nodes := listedServers(1, 1)
	nodes[0].ID, nodes[1].ID = "cache-1376", "cache-517"
	points := ketamaPoints(nodes)
	require.Len(t, points, 319)
	assert.Len(t, slices.DeleteFunc(points, func(p point) bool { return p.node != 1 }), 160)
}

func TestCheckKetama(t *testing.T) {
	many := func(count int, weight float64) []ring.Node {
		return listedServers(slices.Repeat([]float64{weight}, count)...)
	}
	assert.NoError(t, checkKetama(many(6553, 1)))
	assert.ErrorContains(t, checkKetama(many(6554, 1)), "limit is 6553 nodes")
	assert.ErrorContains(t, checkKetama(many(5000, ring.MaxWeight)), "counts no further")
	assert.ErrorContains(t, checkKetama(many(1, 0.5)), "whole weights")
	twins := many(2, 1)
	twins[1].ID = "s0:11211"
	assert.ErrorContains(t, checkKetama(twins), "same label")
}
