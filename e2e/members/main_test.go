//go:build unix

// Package members tests clusters of coordinators that replicate their embedded etcd.
package members

import (
	"context"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/e2e/membertest"
	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

const name = "kv"

func TestMain(m *testing.M) {
	processtest.SetParallel(4) // the tests mostly wait for other processes
	processtest.Main(m)
}

// answered repeats a call while no coordinator can answer it.
func answered[T any](t *testing.T, call func(context.Context) (T, error)) (result T) {
	t.Helper()
	var err error
	ringtest.Eventually(t, "an answer", func() bool {
		result, err = call(ringtest.Context(t))
		status := admin.StatusOf(err)
		return err == nil || (status != 0 && status != http.StatusServiceUnavailable)
	})
	require.NoError(t, err)
	return result
}

// join adds a node to the test's timed ring, which it creates if need be. It returns the ring's epoch.
func join(t *testing.T, m *membertest.Member, id string) uint64 {
	t.Helper()
	answered(t, func(ctx context.Context) (wire.Ring, error) { return m.Admin.PutRing(ctx, name, ringtest.Timed(0)) })
	return answered(t, func(ctx context.Context) (change.Status, error) { return m.Admin.Run(ctx, name, ringtest.Join(id)) }).Epoch
}

// requireNodes requires that every member shows the test's ring with just these nodes.
func requireNodes(t *testing.T, c *membertest.Cluster, ids ...string) {
	t.Helper()
	for _, m := range c.Members {
		var shown []string
		for _, n := range answered(t, func(ctx context.Context) (wire.Ring, error) { return m.Admin.Ring(ctx, name) }).Nodes {
			shown = append(shown, n.ID)
		}
		require.ElementsMatch(t, ids, shown)
	}
}
