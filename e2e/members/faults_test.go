//go:build unix

package members

import (
	"context"
	"flag"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/e2e/membertest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

var faultCount = flag.Int("faults", 0, "strike this many `times` with the default lease, and require each next epoch within 3 s; for an idle machine")

const (
	defaultLease = 5 * time.Second
	// patientLease is for the default run, which may share its machine with anything.
	patientLease    = 20 * time.Second
	nextEpochWithin = 3 * time.Second
)

// A fault strikes a member, and returns what undoes it.
type fault struct {
	name   string
	strike func(*membertest.Member) (undo func())
}

func faults(t *testing.T, peers *network) []fault {
	return []fault{
		{"killed", func(m *membertest.Member) func() {
			m.Kill()
			return m.Start
		}},
		{"paused", func(m *membertest.Member) func() {
			m.Signal(syscall.SIGSTOP)
			return func() { m.Signal(syscall.SIGCONT) }
		}},
		{"cut off", func(m *membertest.Member) func() {
			peers.cut(m.Peer)
			return func() {
				requireNoQuorum(t, m)
				peers.mend()
			}
		}},
		{"restarted", func(m *membertest.Member) func() {
			m.Signal(syscall.SIGTERM)
			return func() {
				require.Zero(t, m.Wait())
				m.Start()
			}
		}},
	}
}

var phases = []ring.Phase{ring.Announce, ring.Transfer, ring.Cutover, ring.Stable}

func TestAnyMemberFailsInAnyPhase(t *testing.T) {
	rounds, leaseTTL := *faultCount, defaultLease
	timed := rounds > 0
	if !timed {
		t.Parallel()
		rounds, leaseTTL = len(phases), patientLease
	}
	c := membertest.New(t)
	kinds := faults(t, relayPeers(t, c))
	f := startFleet(t, c.Start().URLs(), leaseTTL)

	delays := map[string][]time.Duration{}
	for round := range rounds {
		// Sixteen rounds have each fault in each phase. Of each 48, two thirds strike the leader.
		how, phase := kinds[round%4], phases[(round+round/4)%4]
		victim, role := c.AwaitOK(), "leader"
		if round/16%3 == 1 {
			victim, role = c.Members[(slices.Index(c.Members, victim)+1+round%2)%3], "follower"
		}
		a := ringtest.Admin(t, c.URLs(victim)...)

		var status change.Status
		var epoch uint64
		var goOn func()
		if phase == ring.Stable {
			epoch = answered(t, func(ctx context.Context) (wire.Ring, error) { return a.Ring(ctx, name) }).Epoch
			goOn = func() { status = f.move(a) }
		} else {
			status, epoch, goOn = f.moveUntil(a, phase)
		}
		struck := time.Now()
		undo := how.strike(victim)
		goOn()
		status = f.await(a, status)
		next := answered(t, func(ctx context.Context) (wire.Ring, error) { return a.Epoch(ctx, name, epoch+1) })
		delay := next.Time.Sub(struck)
		t.Logf("%d: %s %s in %s: the next epoch came after %.2f s, and the last after %.2f s", round+1, role, how.name, phase, delay.Seconds(), status.Ended.Sub(struck).Seconds())
		delays[role+" "+how.name] = append(delays[role+" "+how.name], delay)
		if timed {
			assert.Less(t, delay, nextEpochWithin)
			// Every other fault lasts until a lease that could not be renewed would have run out.
			time.Sleep(time.Until(struck.Add(time.Duration(round/4%2) * leaseTTL)))
		}
		undo()
		f.requireUnharmed()
	}
	c.AwaitOK()
	f.audit(ringtest.Admin(t, c.URLs()...))
	for _, kind := range slices.Sorted(maps.Keys(delays)) {
		sorted := slices.Sorted(slices.Values(delays[kind]))
		t.Logf("%s, %d times: median %.2f s, most %.2f s", kind, len(sorted), sorted[len(sorted)/2].Seconds(), sorted[len(sorted)-1].Seconds())
	}
}

// requireNoQuorum waits until a member knows that it has no quorum, and requires that it acts so.
func requireNoQuorum(t *testing.T, m *membertest.Member) {
	t.Helper()
	ringtest.Eventually(t, "/readyz to fail", func() bool {
		reply, err := http.Get(m.URL + "/readyz")
		require.NoError(t, err)
		require.NoError(t, reply.Body.Close())
		return reply.StatusCode == http.StatusServiceUnavailable
	})
	_, err := m.Admin.Ring(t.Context(), name)
	require.Equal(t, http.StatusServiceUnavailable, admin.StatusOf(err), "it must not answer from its old mirror")
}

// This follows the steps of an upgrade. There is only one version that can be a member.
func TestRollingRestartUnderTraffic(t *testing.T) {
	leaseTTL := defaultLease
	if *faultCount == 0 {
		t.Parallel()
		leaseTTL = patientLease
	}
	c := membertest.New(t).Start()
	f := startFleet(t, c.URLs(), leaseTTL)
	handedOver := 0
	for i, m := range c.Members {
		other := c.Members[(i+1)%3]
		status := f.move(other.Admin)
		m.Stop()
		if strings.Contains(m.Output(), "handed the leadership over") {
			handedOver++
		}
		other.MustRefuse("the cluster is degraded", "cluster", "list", "--check")
		require.Contains(t, other.MustRun("status", name), "The cluster of coordinators is degraded")
		f.await(other.Admin, status)
		m.Start()
		c.AwaitOK()
		other.MustRun("cluster", "list", "--check")
	}
	require.Positive(t, handedOver, "one of them was the leader when it was stopped")
	f.audit(c.Members[0].Admin)
}

func TestTwoOfThreeAway(t *testing.T) {
	t.Parallel()
	c := membertest.New(t).Start()
	left := c.AwaitOK()
	join(t, left, "before")
	watch, err := http.Get(left.URL + "/v1/rings/" + name + "/watch")
	require.NoError(t, err)
	defer watch.Body.Close()
	away := slices.DeleteFunc(slices.Clone(c.Members), func(m *membertest.Member) bool { return m == left })
	away[0].Kill()
	away[1].Signal(syscall.SIGSTOP)

	// The first is asked for while the member still takes itself for the leader.
	_, err = left.Admin.Submit(t.Context(), name, ringtest.Join("at-once"), 0)
	require.Equal(t, http.StatusServiceUnavailable, admin.StatusOf(err))
	requireNoQuorum(t, left)
	_, err = left.Admin.Submit(t.Context(), name, ringtest.Join("later"), 0)
	require.Equal(t, http.StatusServiceUnavailable, admin.StatusOf(err))
	giveUp := time.AfterFunc(ringtest.Patience, func() { _ = watch.Body.Close() })
	_, _ = io.Copy(io.Discard, watch.Body)
	require.True(t, giveUp.Stop(), "the watch must end")
	require.Contains(t, left.MustRun("cluster", "list"), "unavailable: Voting members up: 1 of 3.")
	left.MustRefuse("has no quorum", "cluster", "remove", away[0].Peer)

	away[0].Start()
	away[1].Signal(syscall.SIGCONT)
	c.AwaitOK()
	join(t, away[0], "after")
	requireNodes(t, c, "before", "after")
}
