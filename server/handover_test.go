package server_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

func TestANodeCredentialMayHandOverOnClose(t *testing.T) {
	t.Parallel()
	s := startWithCredentials(t)
	ctx := ringtest.Context(t)
	ringtest.Create(t, s.Admin, "live", change.Settings{Partitions: 64})
	var last *node.Node
	for _, id := range ringtest.IDs(2) {
		n, err := node.Start(ctx, node.Config{Endpoints: []string{s.URL}, Ring: "live", Token: s.tokens["node"], ID: id, Addr: id + ".test:1", Stateless: true})
		require.NoError(t, err)
		defer n.Close()
		require.NoError(t, n.Ready(ctx))
		last = n
	}
	require.NoError(t, last.Close())
	changes, err := s.Admin.Changes(ctx, "live", 1)
	require.NoError(t, err)
	require.Equal(t, "leave n2", changes[0].Summary)
	require.NotEqual(t, "ringward", changes[0].By, "the node did not hand over, and was failed over")
}
