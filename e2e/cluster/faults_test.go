package cluster

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

var outage = flag.Duration("outage", leaseTTL+2*time.Second, "how long etcd is without a quorum")

// A fault strikes a coordinator, and returns what undoes it.
type fault func(*testing.T, *coordinator) (undo func())

var faults = map[string]fault{
	"killed": func(_ *testing.T, k *coordinator) func() {
		k.Kill()
		return k.Restart
	},
	"paused": func(_ *testing.T, k *coordinator) func() {
		k.Signal(syscall.SIGSTOP)
		return func() { k.Signal(syscall.SIGCONT) }
	},
	"cut off": func(t *testing.T, k *coordinator) func() {
		for _, link := range k.links {
			link.Silence()
		}
		return func() {
			k.awaitReady(t, http.StatusServiceUnavailable)
			status, _ := k.get("/healthz")
			require.Equal(t, http.StatusOK, status)
			_, err := k.admin.Ring(t.Context(), name)
			require.Equal(t, http.StatusServiceUnavailable, admin.StatusOf(err), "it must not answer from its old mirror")
			for _, link := range k.links {
				link.Mend()
			}
		}
	},
}

func TestLeaderFailsInEachPhase(t *testing.T) {
	t.Parallel()
	eachFault(t, func(c *cluster, strike fault) {
		f := startFleet(c.t, c.urls, 3)
		c.strikeEachPhase(f, strike)
		f.audit()
	})
}

// eachFault gives each fault coordinators of its own, on one etcd.
func eachFault(t *testing.T, test func(*cluster, fault)) {
	etcd := startEtcd(t)
	// These mostly wait, so they run together however few cores there are, except under the race detector.
	var all sync.WaitGroup
	defer all.Wait()
	for how, strike := range faults {
		all.Go(func() { t.Run(how, func(t *testing.T) { test(startCluster(t, etcd), strike) }) })
		if processtest.HasRaceDetector() {
			all.Wait()
		}
	}
}

// strikeEachPhase joins three nodes, and strikes the leader in another phase of each join.
func (c *cluster) strikeEachPhase(f *fleet, strike fault) {
	t := c.t
	for _, phase := range []ring.Phase{ring.Announce, ring.Transfer, ring.Cutover} {
		status, stopped := f.joinUntil(phase)
		leader := c.leader()
		undo := strike(t, c.coordinators[leader])
		struck := time.Now()
		f.letReportsThrough()

		// The first coordinator that this client tries is the one that failed.
		a := ringtest.Admin(t, c.urls(leader)...)
		next := retry(t, func(ctx context.Context) (wire.Ring, error) { return a.Epoch(ctx, name, stopped+1) })
		// It comes back after the transition, or in the middle with an old idea of it.
		if phase == ring.Announce {
			f.await(a, status)
		}
		undo()
		done := f.await(a, status)
		t.Logf("in %s: the next epoch came after %.1f s, the last after %.1f s", phase, next.Time.Sub(struck).Seconds(), done.Ended.Sub(struck).Seconds())
		c.requireAtLeast(done.Epoch)
		c.coordinators[leader].awaitReady(t, http.StatusOK)
	}
}

// requireAtLeast lets a coordinator refuse for a while, but never answer with an older epoch.
func (c *cluster) requireAtLeast(epoch uint64) {
	c.t.Helper()
	for _, k := range c.coordinators {
		r := retry(c.t, func(ctx context.Context) (wire.Ring, error) { return k.admin.Ring(ctx, name) })
		require.GreaterOrEqual(c.t, r.Epoch, epoch)
	}
}

func TestEtcdFails(t *testing.T) {
	t.Parallel()
	etcd := startEtcd(t)
	c := startCluster(t, etcd)
	f := startFleet(t, c.urls, 3)

	// A member that is paused still accepts connections.
	etcd[0].Signal(syscall.SIGSTOP)
	status, _ := f.joinUntil(ring.Transfer)
	for _, k := range c.coordinators {
		ringtest.Eventually(t, "the member to be left out", func() bool {
			for range 6 { // two rounds of the members
				// A call that went to the paused member would take longer than this.
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				_, err := k.admin.Ring(ctx, name)
				cancel()
				if err != nil {
					return false
				}
			}
			return true
		})
	}

	etcd[1].Kill()
	lost := time.Now()
	writes := f.acknowledged.Load()
	for _, k := range c.coordinators {
		k.awaitReady(t, http.StatusServiceUnavailable)
	}
	_, err := f.admin.Submit(t.Context(), name, ringtest.Join("refused"), 0)
	require.Equal(t, http.StatusServiceUnavailable, admin.StatusOf(err))
	f.letReportsThrough()
	time.Sleep(time.Until(lost.Add(*outage))) // the outage is the fault
	late := f.acknowledged.Load()
	ringtest.Eventually(t, "writes to go on without etcd", func() bool { return f.acknowledged.Load() > late })
	t.Logf("%d writes were acknowledged in %s without a quorum", f.acknowledged.Load()-writes, time.Since(lost).Round(time.Second))

	etcd[0].Signal(syscall.SIGCONT)
	etcd[1].Restart()
	back := time.Now()
	done := f.await(f.admin, status)
	t.Logf("the join was done %s after etcd's members came back", done.Ended.Sub(back).Round(10*time.Millisecond))
	c.requireAtLeast(done.Epoch)
	f.audit()
}

func TestAnyCoordinatorShowsWhatAnotherAnswered(t *testing.T) {
	t.Parallel()
	c := startCluster(t, []*etcdtest.Member{etcdtest.Lone(t)})
	ringtest.Create(t, c.coordinators[0].admin, name, ringtest.Timed(0), "n1")
	// Changes that are asked for at once on all three get ids of their own, and none is lost.
	var asking sync.WaitGroup
	ids := make([][]uint64, len(c.coordinators))
	for i, k := range c.coordinators {
		asking.Go(func() {
			for round := range 10 {
				node := fmt.Sprint("n", i, "-", round)
				done, err := k.admin.Run(t.Context(), name, ringtest.Join(node))
				assert.NoError(t, err)
				ids[i] = append(ids[i], done.ID)
				routes, err := c.coordinators[(i+1)%3].admin.Lookup(t.Context(), name, []string{"key"}, admin.When{})
				assert.NoError(t, err)
				assert.GreaterOrEqual(t, routes.Epoch, done.Epoch)
			}
		})
	}
	asking.Wait()
	require.Len(t, slices.Compact(slices.Sorted(slices.Values(slices.Concat(ids...)))), 30)
	r, err := c.coordinators[0].admin.Ring(t.Context(), name)
	require.NoError(t, err)
	require.Len(t, r.Nodes, 31)

	// A leader that is stopped cleanly exits, and another goes on.
	leader := c.leader()
	c.coordinators[leader].Signal(syscall.SIGTERM)
	require.Zero(t, c.coordinators[leader].Wait())
	ringtest.Run(t, ringtest.Admin(t, c.urls(leader)...), name, change.Batch{Leave: []string{"n1"}})
}
