package cluster

import (
	"context"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/examples/kv"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

// Silence alone would move a watch 12 s after the last thing that it heard, which
// here is an epoch just before the pause.
func TestANodeThatWatchesAPausedCoordinatorHoldsUpNoTransition(t *testing.T) {
	t.Parallel()
	c := startCluster(t, []*etcdtest.Member{etcdtest.Lone(t)}).counters(change.Tuning{})
	paused := (c.leader() + 1) % 3
	c.admin = ringtest.Admin(t, c.urls(paused)[1:]...)
	first, second := c.start("n1", c.urls(paused)...), c.start("n2", c.urls(paused)...)
	before := c.join(first)
	c.requireAtLeast(before.Epoch)

	c.coordinators[paused].Signal(syscall.SIGSTOP)
	struck := time.Now()
	done := c.join(second)
	t.Logf("the join was done %.1f s after the pause", done.Ended.Sub(struck).Seconds())
	require.Less(t, done.Ended.Sub(before.Ended), 10*time.Second, "the nodes waited for silence to move their watches")

	// Nor does a node that starts now wait for the coordinator that it tries first.
	began := time.Now()
	c.start("n3", c.urls(paused)...)
	t.Logf("a node started in %.1f s", time.Since(began).Seconds())
	require.Less(t, time.Since(began), 10*time.Second)
}

// Such a caller holds no lease, so only a node's refusal can tell it of a newer epoch.
func TestACallerThatWatchesAPausedCoordinatorFollowsRefusals(t *testing.T) {
	t.Parallel()
	etcd := []*etcdtest.Member{etcdtest.Lone(t)}
	for _, handoff := range []ring.Handoff{ring.Shared, ring.Exclusive} {
		t.Run(string(handoff), func(t *testing.T) {
			c := startCluster(t, etcd)
			paused := (c.leader() + 1) % 3
			f := newFleet(t, func(int) []string { return c.urls(paused)[1:] }, change.Settings{Handoff: handoff}, nil)
			caller := ringtest.Dial(t, client.Config{Endpoints: c.urls(paused), Ring: name, Silence: time.Hour})
			store, err := kv.NewClient(caller)
			require.NoError(t, err)
			defer store.Close()
			require.Equal(t, c.coordinators[paused].URL, caller.Status().Endpoint)

			c.coordinators[paused].Signal(syscall.SIGSTOP)
			done := f.await(f.admin, f.join(1))
			began := time.Now()
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
			defer cancel()
			for key := range keys {
				require.NoError(t, store.Put(ctx, strconv.Itoa(key), nil))
			}
			t.Logf("the writes took %.1f s", time.Since(began).Seconds())
			require.GreaterOrEqual(t, caller.Ring().Epoch(), done.Epoch)
		})
	}
}
