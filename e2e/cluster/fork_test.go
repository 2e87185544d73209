package cluster

import (
	"context"
	"net/http"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ringtest"
)

// identity tells epochs of one number apart. Two leaders who take the same step
// give it the same checksum, but not the same time.
type identity struct {
	checksum uint64
	time     int64
}

func identify(r *ring.Ring) identity { return identity{r.Checksum(), r.Time().UnixNano()} }

// A leader that wakes up learns that it was deposed before it acts. Only a commit
// that was already on its way shows that etcd refuses it.
func TestACommitThatArrivesAfterItsLeaderWasDeposedForksNoEpoch(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Lone(t)
	trap := etcdtest.NewTrap(etcd)
	c := &cluster{t: t}
	deposed := c.addCoordinator(trap.URL)
	ringtest.Create(t, deposed.admin, name, ringtest.Timed(0), "n1")

	// The leader sends the first epoch of a join, and is paused until its leadership ends.
	trap.Hold(t.Name() + "/log/" + name + "/")
	status, err := deposed.admin.Submit(t.Context(), name, ringtest.Join("n2"), 0)
	require.NoError(t, err)
	commit := trap.AwaitHeld()
	deposed.Signal(syscall.SIGSTOP)
	stored := etcd.Client()
	ringtest.Eventually(t, "the leadership to end", func() bool {
		found, err := stored.Get(t.Context(), t.Name()+"/leader")
		return err == nil && found.Count == 0
	})
	// The ring has not changed, so only the check of the leadership can refuse this.
	require.False(t, trap.Deliver(commit), "etcd applied the commit of a deposed leader")

	successor := c.addCoordinator(etcd.URL)
	seen := make(chan *ring.Ring, 100)
	watcher := ringtest.Dial(t, client.Config{Endpoints: []string{successor.URL}, NoDiscovery: true, Ring: name, Observe: func(r *ring.Ring) { seen <- r }})
	status, err = successor.admin.Await(ringtest.Context(t), name, status)
	require.NoError(t, err)
	require.NoError(t, watcher.WaitFor(ringtest.Context(t), status.Epoch))
	require.NoError(t, watcher.Close())
	close(seen)
	require.False(t, trap.Deliver(commit), "etcd applied the commit over the successor's")

	trap.Open()
	deposed.Signal(syscall.SIGCONT)
	deposed.awaitReady(t, http.StatusOK)
	c.requireAtLeast(status.Epoch)
	for watched := range seen {
		kept := retry(t, func(ctx context.Context) (*ring.Ring, error) {
			return deposed.admin.Snapshot(ctx, name, admin.When{Epoch: watched.Epoch()})
		})
		require.Equal(t, identify(watched), identify(kept), "epoch %d forked", watched.Epoch())
	}
}
