package kv_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/examples/kv"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

// docs/sharding.md quotes this test, so it uses no helper from the other files.
func TestAValueOutlivesItsFirstNode(t *testing.T) {
	coordinator := ringtest.Start(t)
	ctx := ringtest.Context(t)
	ringtest.Create(t, coordinator.Admin, "kv", change.Settings{Replicas: 1})

	join := func(id string) *kv.Node {
		config := node.Config{Endpoints: []string{coordinator.URL}, Ring: "kv", ID: id, Dir: t.TempDir()}
		n, err := kv.Start(ctx, "127.0.0.1:0", config)
		require.NoError(t, err)
		t.Cleanup(func() { n.Close() })
		require.NoError(t, n.Ready(ctx))
		return n
	}
	a := join("a")
	store, err := kv.NewClient(ringtest.Dial(t, client.Config{Endpoints: []string{coordinator.URL}, Ring: "kv"}))
	require.NoError(t, err)
	defer store.Close()
	require.NoError(t, store.Put(ctx, "greeting", []byte("hello")))

	join("b")
	require.NoError(t, a.Leave(ctx))
	require.NoError(t, a.Close())
	value, _, err := store.Get(ctx, "greeting")
	require.NoError(t, err)
	require.Equal(t, "hello", string(value))
}
