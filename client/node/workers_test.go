package node_test

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

// countedShard fails the test if it is open twice at once, or closed while it runs.
type countedShard struct {
	t             testing.TB
	open, running atomic.Bool
	runs          atomic.Int32
}

func (s *countedShard) Run(ctx context.Context) error {
	if s.runs.Add(1) == 1 {
		return errors.New("connection lost")
	}
	s.running.Store(true)
	defer s.running.Store(false)
	<-ctx.Done()
	return ctx.Err()
}

func (s *countedShard) Close() error {
	assert.False(s.t, s.running.Load(), "closed while it runs")
	assert.True(s.t, s.open.Swap(false), "closed twice")
	return nil
}

func TestEachPartitionHasOneWorkerThroughMoves(t *testing.T) {
	t.Parallel()
	f := newFleet(t, change.Settings{Handoff: ring.Exclusive, Partitions: 8})
	var shards [8]countedShard
	start := func(id string) *member {
		config := stateless(f.config(id))
		config = node.WithWorkers(config, func(_ context.Context, o node.Ownership) (*countedShard, error) {
			s := &shards[o.Partition]
			assert.False(t, s.open.Swap(true), "partition %d has two workers", o.Partition)
			s.t = t
			return s, nil
		})
		return f.startReady(config)
	}
	untilAllRun := func() {
		for p := range shards {
			ringtest.Eventually(t, "a worker to run", shards[p].running.Load)
		}
	}
	a := start("a")
	untilAllRun()
	b := start("b")
	f.untilOwning(b, 4)
	untilAllRun()

	var handled atomic.Int64
	b.duringRequest.Store(new(func(r *http.Request) { handled.Store(int64(node.RequestOf(r).Ownership().Partition)) }))
	f.latest()
	for _, o := range b.Owned() {
		route, err := f.client.RouteOfPartition(o.Partition)
		require.NoError(t, err)
		require.Equal(t, "b", route.Read()[0].ID)
		require.NoError(t, f.writeTo(f.ctx, o.Partition))
		require.EqualValues(t, o.Partition, handled.Load())
	}
	require.ErrorIs(t, f.writeTo(f.ctx, 8), ring.ErrNoSuchPartition)

	require.NoError(t, a.Leave(f.ctx))
	f.untilOwning(b, 8)
	untilAllRun()
	require.Empty(t, a.Owned())
	b.stop()
	for p := range shards {
		require.False(t, shards[p].open.Load())
	}
}

func TestWorkersNeedPartitions(t *testing.T) {
	t.Parallel()
	f := newFleet(t, change.Settings{Handoff: ring.Exclusive, Placement: ring.Tokens, VNodes: 1})
	config := f.config("a")
	config = node.WithWorkers(config, openConsumer)
	a := f.startReady(config)
	ringtest.Eventually(t, "the failure", func() bool { return a.Unserved() != nil })
	require.Contains(t, a.Unserved().Causes[0].Error, "only a balanced ring has partitions")
}

// brokenShard fails in every Run, until it is mended.
type brokenShard struct{ broken *atomic.Bool }

func (s brokenShard) Run(ctx context.Context) error {
	if s.broken.Load() {
		return errors.New("no route to the queue")
	}
	<-ctx.Done()
	return ctx.Err()
}

func (brokenShard) Close() error { return nil }

func TestAWorkerThatKeepsFailingIsShownAndTriedOnAnotherNode(t *testing.T) {
	t.Parallel()
	f := newFleet(t, withShortLease(change.Settings{Handoff: ring.Exclusive, Partitions: 8}))
	start := func(id string, broken *[8]atomic.Bool) *member {
		return f.startReady(node.WithWorkers(stateless(f.config(id)), func(_ context.Context, o node.Ownership) (brokenShard, error) {
			return brokenShard{&broken[o.Partition]}, nil
		}))
	}
	var onA, onB [8]atomic.Bool
	onA[1].Store(true)
	onA[2].Store(true)
	a := start("a", &onA)
	require.Contains(t, f.untilUnavailable(2.0 / 8).Problems[0].Errors[0].Error, "partition 1: its worker keeps failing: no route to the queue")
	onA[2].Store(false)
	f.untilUnavailable(1.0 / 8)

	b := start("b", &onB)
	ringtest.Eventually(t, "b to get the partition", func() bool { return includes(b.Owned(), 1) })
	f.untilUnserved(a, 0)
	f.untilUnavailable(0)
}
