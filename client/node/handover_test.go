package node_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

// joinStateless adds stateless nodes that have a Store, one at a time.
func (f *fleet) joinStateless(ids ...string) (members []*member) {
	for _, id := range ids {
		members = append(members, f.startReady(stateless(f.config(id))))
	}
	f.latest()
	return members
}

func closeTogether(t *testing.T, members []*member) {
	var closing sync.WaitGroup
	for _, m := range members {
		closing.Go(func() { assert.NoError(t, m.Close()) })
	}
	closing.Wait()
}

func TestAStatelessNodeHandsItsMemoryOverAndGetsItBack(t *testing.T) {
	t.Parallel()
	for kind, settings := range map[string]change.Settings{"exclusive": exclusive(), "shared": shared(1)} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, settings)
			members := f.joinStateless("a", "b")
			f.fill()
			stop := f.traffic()
			require.NoError(t, members[0].Close())
			require.Equal(t, 1.0, f.latest().Share("b"), "the keys are served when Close returns")
			f.requireFilled()

			f.joinStateless("a")
			require.NoError(t, members[1].Close())
			f.requireFilled()
			stop()
		})
	}
}

func TestAStatelessRestartKeepsWhatAnOperatorSet(t *testing.T) {
	t.Parallel()
	for _, awaitJoin := range []bool{false, true} {
		t.Run("AwaitJoin="+strconv.FormatBool(awaitJoin), func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, withShortLease(exclusive()))
			a := f.joinStateless("a", "b")[0]
			f.run(change.Batch{Update: []change.Member{{ID: "a", Fields: change.Fields{Weight: new(3.0), Zone: new("north")}}}})
			a.stop()
			config := stateless(f.config("a"))
			config.AwaitJoin = awaitJoin
			config.Weight = 1
			config.Zone = "south"
			f.startReady(config)
			self, _ := f.latest().Node("a")
			require.Equal(t, 3.0, self.Weight)
			require.Equal(t, "north", self.Zone)
		})
	}
}

func TestADrainedStatelessNodeRestartsWithoutAWaitAndStaysDrained(t *testing.T) {
	t.Parallel()
	f := newFleet(t, withLongLease(exclusive())) // after a crash it would wait for two leases
	a := f.joinStateless("a", "b")[0]
	f.run(change.Batch{Cordoning: change.Cordoning{Drain: []string{"a"}}})
	a.stop()
	require.Equal(t, 1, f.latest().NumNodes())
	f.joinStateless("a")
	require.Zero(t, f.latest().Share("a"))
}

func TestSeveralStatelessNodesCloseAtOnce(t *testing.T) {
	t.Parallel()
	f := newFleet(t, exclusive())
	l := &ownerLog{t: t}
	var members []*member
	for _, id := range ringtest.IDs(6) {
		members = append(members, f.startReady(l.withCallbacks(stateless(f.config(id)))))
	}
	f.latest()
	f.fill()
	stop := f.traffic()
	closeTogether(t, members[1:])
	stop()
	require.Equal(t, 1, f.latest().NumNodes())
	l.awaitMatch(f.latest())
	f.requireFilled()
}

func TestAWholeStatelessFleetClosesAndStartsAgain(t *testing.T) {
	t.Parallel()
	for _, size := range []int{1, 4} {
		t.Run(strconv.Itoa(size), func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, withShortLease(exclusive()))
			closeTogether(t, f.joinStateless(ringtest.IDs(size)...))
			require.NotZero(t, f.latest().NumNodes(), "callers wait for a member that is down, and fail on an empty ring")

			var written sync.WaitGroup
			written.Go(f.fill)
			f.joinStateless("new")
			written.Wait()
			f.requireFilled()
		})
	}
}

func TestAStatelessNodeClosesWithoutACoordinator(t *testing.T) {
	t.Parallel()
	for kind, settings := range map[string]change.Settings{"exclusive": exclusive(), "shared": shared(1)} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, withShortLease(settings))
			a := f.joinStateless("a", "b")[0]
			f.Stop()
			require.ErrorIs(t, a.Shutdown(context.Background()), node.ErrNotHandedOver, "it gives up with its lease, not with its deadline")
			f.Restart()
			f.until("b to take over", func(r *ring.Ring) bool { return r.Share("b") == 1 })
		})
	}
}

func TestAHandoverRidesOutACoordinatorsRestart(t *testing.T) {
	t.Parallel()
	f := newFleet(t, withLongLease(exclusive()))
	a := f.joinStateless("a", "b")[0]
	f.fill()
	f.Stop()
	closed := make(chan error)
	go func() { closed <- a.Close() }()
	f.Restart()
	require.NoError(t, <-closed)
	f.requireFilled()
}

// recedingDeadline is a context whose deadline is always near, and never comes.
type recedingDeadline struct{ context.Context }

func (recedingDeadline) Deadline() (time.Time, bool) { return time.Now().Add(2 * time.Second), true }

// watchForRelease returns whether the node with a config has asked to release a lease.
func (f *fleet) watchForRelease(config *node.Config) *atomic.Bool {
	var leaseReleased atomic.Bool
	coordinator := f.proxyTo(f.URL)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodDelete {
			leaseReleased.Store(true)
		}
		coordinator.ServeHTTP(w, r)
	}))
	f.t.Cleanup(front.Close)
	config.Endpoints = []string{front.URL}
	return &leaseReleased
}

func TestAHandoverThatTakesTooLongLeavesTimeToReleaseTheLease(t *testing.T) {
	t.Parallel()
	f := newFleet(t, withLongLease(exclusive()))
	f.joinStateless("b")
	config := stateless(f.config("a"))
	leaseReleased := f.watchForRelease(&config)
	a := f.startReady(config)
	a.stallExports()
	err := a.Shutdown(recedingDeadline{f.ctx})
	require.ErrorIs(t, err, node.ErrNotHandedOver)
	require.ErrorContains(t, err, "the time for closing is nearly up")
	ringtest.Eventually(t, "the lease to be released", leaseReleased.Load)
}

func TestAReleaseThatHangsInAHandoverKeepsTheNextOwnerWaitingForTheLease(t *testing.T) {
	t.Parallel()
	f := newFleet(t, withShortLease(exclusive()))
	f.joinStateless("b")
	config := stateless(f.config("a"))
	leaseReleased := f.watchForRelease(&config)
	release := newBlockage(t) // it must end before the proxy is closed
	config.Release = func([]node.Ownership) { release.wait() }
	config.CloseTimeout = time.Second
	a := f.startReady(config)
	f.latest()
	f.fill()

	require.ErrorContains(t, a.Close(), "its release did not return")
	f.until("b to take over", func(r *ring.Ring) bool { return r.Phase() == ring.Stable && r.Share("b") == 1 })
	f.fill()
	require.False(t, leaseReleased.Load(), "the lease must run out, since Release has not returned")
}

func TestAStatelessJoinerThatHasYetToCopyJustStops(t *testing.T) {
	t.Parallel()
	f := newFleet(t, exclusive())
	a := f.joinStateless("a")[0]
	f.fill()
	a.stallExports()
	b := f.start(stateless(f.config("b")))
	f.untilTransfer()
	require.NoError(t, b.Client().WaitFor(f.ctx, f.latest().Epoch()))
	require.NoError(t, b.Shutdown(f.ctx))
	f.requireFilled()
}
