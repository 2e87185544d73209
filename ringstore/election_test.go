package ringstore_test

import (
	"context"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringtest"
)

func TestDeposedLeaderCommitsNothing(t *testing.T) {
	t.Parallel()
	m := etcdtest.Lone(t)
	etcd, old, successor := m.Client(), open(t, configFor(m)), open(t, configFor(m))
	deposed, leading := old.lead()
	old.create("a")
	old.advance(deposed, "a", 40)
	revokeTimerOf(t, etcd, "leader")
	leadership, _ := successor.lead()

	// Its snapshot is current, so only the leadership can stop it.
	snap, keys := old.synced("a"), countKeys(t, etcd, "")
	require.ErrorIs(t, old.Commit(t.Context(), deposed, snap, nextStep(t, snap, 1, 1)), ringstore.ErrStale)
	require.ErrorIs(t, old.Commit(t.Context(), deposed, snap, nextStep(t, snap, 3000, 200)), ringstore.ErrStale)
	require.ErrorIs(t, old.Prune(t.Context(), deposed, snap, 1), ringstore.ErrStale)
	require.Equal(t, keys, countKeys(t, etcd, ""))
	ringtest.Eventually(t, "the old leader to notice", func() bool { return leading.Err() != nil })
	require.EqualValues(t, 42, successor.advance(leadership, "a", 1).Epoch())
}

func TestLeaderLetsGoWhileEtcdIsAway(t *testing.T) {
	t.Parallel()
	m := etcdtest.Lone(t)
	leader, waiting := open(t, configFor(m)), open(t, configFor(m))
	_, leading := leader.lead()
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() {
		done <- waiting.Lead(ctx, func(context.Context, ringstore.Leadership) { t.Error("two leaders") })
	}()
	m.Signal(syscall.SIGSTOP)
	ringtest.Eventually(t, "the leadership to end", func() bool { return leading.Err() != nil })
	ringtest.Eventually(t, "the store to say so", func() bool { return leader.Err() != nil })
	asked := time.Now()
	require.False(t, leader.UninterruptedSince().Before(asked), "the outage must not count against nodes")
	cancel()
	ringtest.Eventually(t, "the other to give up", func() bool { return len(done) == 1 })
}

func TestLeaderWhoseLeaseIsDroppedCommitsNothing(t *testing.T) {
	t.Parallel()
	m := etcdtest.Lone(t)
	first, second := open(t, configFor(m)), open(t, configFor(m))
	first.create("a")
	lost, leading := first.lead()
	revokeTimerOf(t, first.Etcd(), "leader")

	snap := first.synced("a")
	require.ErrorIs(t, first.Commit(t.Context(), lost, snap, nextStep(t, snap, 1, 1)), ringstore.ErrStale)
	leadership, _ := second.lead()
	require.EqualValues(t, 2, second.advance(leadership, "a", 1).Epoch())
	<-leading.Done()
}
