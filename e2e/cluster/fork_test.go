package cluster

import (
	"context"
	"net/http"
	"syscall"
	"testing"
	"time"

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
	c := startCluster(t, []*etcdtest.Member{etcdtest.Lone(t)})
	leader := c.leader()
	k, others := c.coordinators[leader], c.urls(leader)[1:]
	a := ringtest.Admin(t, others...)
	ringtest.Create(t, a, name, ringtest.Timed(0), "n1")
	seen := make(chan *ring.Ring, 100)
	watcher := ringtest.Dial(t, client.Config{Endpoints: others, Ring: name, Observe: func(r *ring.Ring) { seen <- r }})

	// The leader hears of the join, and is paused before it can call its commit off.
	// From outside, the commit cannot be seen until it lands, so each step is given a while.
	const aWhile = 500 * time.Millisecond
	k.links[0].Delay()
	status, err := a.Submit(t.Context(), name, ringtest.Join("n2"), 0)
	require.NoError(t, err)
	time.Sleep(aWhile)
	k.Signal(syscall.SIGSTOP)
	status, err = a.Await(ringtest.Context(t), name, status)
	require.NoError(t, err)
	require.NoError(t, watcher.WaitFor(ringtest.Context(t), status.Epoch))
	require.NoError(t, watcher.Close())
	k.links[0].Mend()
	time.Sleep(aWhile)
	k.Signal(syscall.SIGCONT)
	k.awaitReady(t, http.StatusOK)

	c.requireAtLeast(status.Epoch)
	close(seen)
	for was := range seen {
		is := retry(t, func(ctx context.Context) (*ring.Ring, error) {
			return a.Snapshot(ctx, name, admin.When{Epoch: was.Epoch()})
		})
		require.Equal(t, identify(was), identify(is), "epoch %d forked", was.Epoch())
	}
}
