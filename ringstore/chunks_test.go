package ringstore_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/transition"
)

// hookedContext calls before ahead of each request to etcd, since each is given a deadline.
type hookedContext struct {
	context.Context
	before func()
}

func (s hookedContext) Deadline() (time.Time, bool) {
	s.before()
	return time.Now().Add(time.Hour), true
}

func TestChunks(t *testing.T) {
	t.Parallel()
	m := etcdtest.Lone(t)
	etcd, writer, reader := m.Client(), open(t, configFor(m)), open(t, configFor(m))
	leadership, _ := writer.lead()
	writer.create("a")
	snap := writer.Snapshot("a")
	step := nextStep(t, snap, ring.MaxNodes, 200)
	leftOver := func() int64 { return countKeys(t, etcd, "chunk/") + countKeys(t, etcd, "staged/") }

	t.Run("a writer that dies leaves only what a sweep finds", func(t *testing.T) {
		ctx, die := context.WithCancel(t.Context())
		defer die()
		require.Error(t, writer.Commit(hookedContext{ctx, func() {
			if countKeys(t, etcd, "chunk/") == 2 {
				die()
			}
		}}, leadership, snap, step))
		require.EqualValues(t, 3, leftOver())
		require.NoError(t, reader.DeleteAbandonedChunks(t.Context()))
		require.Zero(t, leftOver())
	})
	t.Run("a commit whose chunks were swept fails", func(t *testing.T) {
		require.ErrorIs(t, writer.Commit(hookedContext{t.Context(), func() {
			if countKeys(t, etcd, "chunk/") == 3 {
				require.NoError(t, reader.DeleteAbandonedChunks(t.Context()))
			}
		}}, leadership, snap, step), ringstore.ErrStale)
		require.Zero(t, leftOver())
		require.EqualValues(t, 1, reader.synced("a").Ring.Epoch())
	})
	t.Run("a commit that is overtaken cleans up", func(t *testing.T) {
		require.ErrorIs(t, writer.Commit(hookedContext{t.Context(), func() {
			if countKeys(t, etcd, "chunk/") == 1 && writer.Snapshot("a") == snap {
				writer.advance(leadership, "a", 1)
			}
		}}, leadership, snap, step), ringstore.ErrStale)
		require.Zero(t, leftOver())
	})
	t.Run("only the commit shows the epoch", func(t *testing.T) {
		snap := writer.Snapshot("a")
		checked := false
		step := nextStep(t, snap, ring.MaxNodes, 200)
		require.NoError(t, writer.Commit(hookedContext{t.Context(), func() {
			if countKeys(t, etcd, "chunk/") == 3 && countKeys(t, etcd, "staged/") == 1 {
				checked = true
				require.Equal(t, snap.Ring.Epoch(), reader.synced("a").Ring.Epoch())
				_, err := reader.Epoch(t.Context(), "a", step.Ring.Epoch())
				require.ErrorContains(t, err, "has no epoch")
			}
		}}, leadership, snap, step))
		require.True(t, checked)
		require.NoError(t, reader.DeleteAbandonedChunks(t.Context()))
		require.Equal(t, step.Ring.Checksum(), reader.synced("a").Ring.Checksum())
		require.Equal(t, step.Ring.Checksum(), open(t, configFor(m)).Snapshot("a").Ring.Checksum())
	})
	t.Run("overwriting a value deletes its chunks", func(t *testing.T) {
		before := leftOver()
		for _, size := range []int{1 << 20, 1<<20 + 1, 1} {
			step := &transition.Step{Departed: []transition.Departure{{ID: strings.Repeat("d", size)}}}
			require.NoError(t, writer.Commit(t.Context(), leadership, writer.Snapshot("a"), step))
			require.Len(t, reader.synced("a").Departed[0].ID, size)
			require.EqualValues(t, 2*(size>>20), leftOver()-before)
		}
	})
	require.NoError(t, writer.Delete(t.Context(), writer.Snapshot("a")))
	require.EqualValues(t, 3, countKeys(t, etcd, ""), "the format, the leader and the last commit")
}

func TestLargestStepFitsEtcdsDefaultLimits(t *testing.T) {
	t.Parallel()
	config, name := configFor(etcdtest.Lone(t)), strings.Repeat("r", 63)
	config.Prefix = strings.Repeat("p", 99)
	s := open(t, config)
	leadership, _ := s.lead()
	s.create(name)
	var ended []change.Status
	for id := uint64(1); id <= 400; id++ {
		c := transition.Change{Cause: change.Cause{ID: id}}
		require.NoError(t, s.Submit(t.Context(), s.Snapshot(name), c))
		// The first eight fill the transaction, so that the others' keys all come on top of that.
		c.Summary = strings.Repeat("s", 100)
		if id <= 8 {
			c.Summary = strings.Repeat("s", 64<<10-2000)
		}
		ended = append(ended, c.Ended(change.Done, "", 2, time.Time{}))
	}
	snap := s.Snapshot(name)
	step := nextStep(t, snap, ring.MaxNodes, 10)
	step.Ended = ended
	require.NoError(t, s.Commit(t.Context(), leadership, snap, step))
	require.Empty(t, s.Snapshot(name).Open)
	var stored []change.Status
	for status, err := range s.EndedChanges(t.Context(), name, 10) {
		require.NoError(t, err)
		stored = append([]change.Status{status}, stored...)
	}
	require.Equal(t, ended, stored)
}
