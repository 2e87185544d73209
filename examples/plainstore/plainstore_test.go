package plainstore

import (
	"context"
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/client/records"
	"github.com/ringward/ringward/client/storetest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

func TestTheStoreConforms(t *testing.T) {
	subject := storetest.Subject[*store]{
		Open:     func(string) (*store, func() error, error) { return newStore(), nil, nil },
		Volatile: true,
	}
	err := storetest.CheckStore(t.Context(), subject, storetest.Access[*store]{
		Encode: func(r records.Record) []byte {
			return record{Hash: r.Hash, Key: r.Key, Stamp: r.Stamp, Present: !r.Deleted, Value: r.Value}.encode()
		},
		Get: func(_ context.Context, s *store, at records.Position) (records.Record, error) {
			have := s.get(string(at.Key))
			return records.Record{Stamp: have.Stamp, Deleted: !have.Present, Value: have.Value}, nil
		},
	})
	require.NoError(t, err)
}

func TestAValueMovesToAnotherNode(t *testing.T) {
	coordinator, ctx := ringtest.Start(t), ringtest.Context(t)
	for _, handoff := range []ring.Handoff{ring.Shared, ring.Exclusive} {
		ringtest.Create(t, coordinator.Admin, string(handoff), change.Settings{Handoff: handoff, Partitions: 64})
		join := func(id string) (*node.Node, *Client) {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			require.NoError(t, err)
			n, err := Start(ctx, listener, node.Config{Endpoints: []string{coordinator.URL}, Ring: string(handoff), ID: id, Dir: t.TempDir()})
			require.NoError(t, err)
			t.Cleanup(func() { n.Close() })
			require.NoError(t, n.Ready(ctx))
			c, err := NewClient(n.Client())
			require.NoError(t, err)
			t.Cleanup(func() { c.Close() })
			return n, c
		}
		a, throughA := join("a")
		require.NoError(t, throughA.Put(ctx, "key", []byte("value")))
		_, throughB := join("b")
		require.NoError(t, a.Leave(ctx))
		require.NoError(t, a.Close())
		value, _, err := throughB.Get(ctx, "key")
		require.NoError(t, err)
		require.Equal(t, "value", string(value))
	}
}
