package kv_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/examples/kv"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

func TestASharedRingPurgesOnlyWithoutTheFirstRelease(t *testing.T) {
	t.Parallel()
	s := ringtest.Start(t)
	ctx := ringtest.Context(t)
	shortWait := change.Tuning{LeaseTTL: new(ring.Duration(3 * time.Second))}
	ringtest.Create(t, s.Admin, "kv", change.Settings{Replicas: 1, Tuning: shortWait})
	repair := func() change.Repair {
		r, err := s.Admin.StartRepair(ctx, "kv")
		require.NoError(t, err)
		r, _ = s.Admin.AwaitRepair(ctx, "kv", r, func(change.Repair) {}) // its state says how it ended
		return r
	}
	c := dial(t, s)
	requireValue := func(key, want string) {
		value, found, err := c.Get(ctx, key)
		require.NoError(t, err)
		require.Equal(t, want, string(value))
		require.Equal(t, want != "", found)
	}

	a := config(t, s, "a")
	withFirstRelease := start(t, a)
	require.NoError(t, c.Put(ctx, "kept", []byte("first")))
	require.NoError(t, c.Put(ctx, "gone", []byte("first")))
	require.NoError(t, c.Delete(ctx, "gone"))
	before := repair()
	require.Equal(t, change.RepairDone, before.State, "%+v", before)
	require.Zero(t, before.Purged)
	require.NoError(t, withFirstRelease.Close())

	running, stop := context.WithCancel(ctx)
	stopped := make(chan error)
	go func() { stopped <- kv.Run(running, "127.0.0.1:0", a, false) }()
	defer func() {
		stop()
		require.NoError(t, <-stopped)
	}()
	requireValue("kept", "first") // so the node is back
	after := repair()
	require.Equal(t, change.RepairDone, after.State, "%+v", after)
	require.EqualValues(t, 1, after.Purged)

	requireValue("kept", "first")
	requireValue("gone", "")
	require.NoError(t, c.Put(ctx, "gone", []byte("again")))
	requireValue("gone", "again")
}
