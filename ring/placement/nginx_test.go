package placement

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
)

// Package adopt compares whole mappings with nginx and twemproxy themselves.

func listedServers(weights ...float64) []ring.Node {
	nodes := make([]ring.Node, len(weights))
	for i, weight := range weights {
		id := fmt.Sprintf("s%d", i)
		nodes[i] = ring.Node{ID: id, Addr: id + ":80", Weight: weight, Up: true, Order: uint64(i)}
	}
	return nodes
}

func TestNginxSplitsAnAddressAsWritten(t *testing.T) {
	for addr, want := range map[string][2]string{
		"a:80": {"a", "80"}, "a": {"a", ""}, "10.0.0.1": {"10.0.0.1", ""}, "[::1]:80": {"[::1]", "80"},
		"[::1]": {"[::1]", ""}, "unix:/a:1": {"/a:1", ""}, "UNIX:/a": {"/a", ""},
	} {
		host, port := nginxHostPort(addr)
		assert.Equal(t, want, [2]string{host, port}, addr)
	}
}

func TestNginxGivesASharedPointToTheFirstListed(t *testing.T) {
	nodes := listedServers(1, 2)
	nodes[0].Addr, nodes[1].Addr = "unix:/a", "UNIX:/a" // the first 160 points are the same
	count := func(node int32) int {
		return len(slices.DeleteFunc(nginxPoints(nodes), func(p point) bool { return p.node != node }))
	}
	require.Equal(t, []int{160, 160}, []int{count(0), count(1)})
	nodes[0].Up = false
	assert.Equal(t, []int{0, 160}, []int{count(0), count(1)}, "a down server still wins its ties")
	nodes[0].Up, nodes[0].Order = true, 9
	assert.Equal(t, []int{0, 320}, []int{count(0), count(1)})
}

func TestNginxScattersAfterALongRunOfDownPoints(t *testing.T) {
	nodes := listedServers(50, 1, 1)
	assert.False(t, NginxScatters(nodes))
	nodes[1].Up = false
	assert.False(t, NginxScatters(nodes))
	nodes[0].Up = false
	assert.False(t, NginxScatters(nodes), "one server is left")
	nodes[1].Up = true
	assert.True(t, NginxScatters(nodes))
}

func TestNginxKeysHaveOwnersWhileAllAreDown(t *testing.T) {
	nodes := listedServers(1)
	nodes[0].Up = false
	assert.Len(t, nginxPoints(nodes), 160)
}

func TestCheckNginx(t *testing.T) {
	assert.NoError(t, checkNginx(listedServers(6552, 1)))
	assert.ErrorContains(t, checkNginx(listedServers(6553, 1)), "total weight of 6553")
	assert.ErrorContains(t, checkNginx(listedServers(1, 1.5)), `"s1" has weight 1.5`)
	twins := listedServers(1, 1)
	twins[1].Addr = twins[0].Addr
	assert.ErrorContains(t, checkNginx(twins), `"s0" and "s1" have the same address`)
}
