package coordinator_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringtest"
	"github.com/ringward/ringward/server"
)

func TestMain(m *testing.M) {
	processtest.SetParallel(4) // the tests mostly wait for etcd
	etcdtest.Main(m)
}

var smallTimed = change.Settings{Handoff: ring.Timed, Partitions: 16, Tuning: ringtest.Timed(0).Tuning}

func external(m *etcdtest.Member) func(*server.Config) {
	return func(c *server.Config) { c.Store = ringstore.Config{Endpoints: []string{m.URL}} }
}

func TestRestoreSettlesTransitions(t *testing.T) {
	t.Parallel()
	s := ringtest.Start(t)
	// scene is a ring that is backed up in one phase of a join, with another change pending.
	type scene struct {
		*fleet
		running, pending change.Status
		before, saved    *ring.Ring
	}
	scenes := map[ring.Phase]scene{}
	for _, phase := range []ring.Phase{ring.Announce, ring.Transfer, ring.Cutover} {
		c := scene{fleet: newFleet(t, s.Admin, string(phase), ring.Shared, time.Minute, "n1")}
		c.before = c.ring()
		c.running = c.join("n2")
		c.saved = c.driveTo(phase)
		var err error
		c.pending, err = c.Submit(t.Context(), c.name, ringtest.Join("absent"), 0)
		require.NoError(t, err)
		scenes[phase] = c
	}
	restore(t, s, backUp(t, s.Admin))
	for phase, c := range scenes {
		r := c.ring()
		require.Equal(t, ring.Stable, r.Phase())
		require.Equal(t, c.saved.Epoch(), r.Held())
		joined, err := c.Change(t.Context(), c.name, c.running.ID, 0)
		require.NoError(t, err)
		require.Equal(t, r.Epoch(), joined.Epoch)
		if phase == ring.Cutover {
			require.Equal(t, change.Done, joined.State)
			require.InDelta(t, 0.5, r.Share("n2"), 0.01)
		} else {
			require.Equal(t, change.Aborted, joined.State)
			require.Equal(t, c.before.Nodes(), r.Nodes())
			requireSameOwners(t, c.before, r)
		}
		pending, err := c.Change(t.Context(), c.name, c.pending.ID, 0)
		require.NoError(t, err)
		require.Equal(t, change.Pending, pending.State)
	}

	// A backup of a held ring knows no more than the first.
	restore(t, s, backUp(t, s.Admin))
	c := scenes[ring.Transfer]
	require.Equal(t, c.saved.Epoch(), c.ring().Held())
	require.Empty(t, c.grant("n1", c.saved.Epoch()).Drop)
	ringtest.Eventually(t, "the ring to be released", func() bool { return c.ring().Held() == 0 })
}

func TestRestoredExclusiveRingWaitsOutOldLeases(t *testing.T) {
	t.Parallel()
	const ttl = 2 * time.Second
	s := ringtest.Start(t, external(etcdtest.Lone(t)))
	f := newFleet(t, s.Admin, "a", ring.Exclusive, time.Minute, "n1")
	ringtest.Run(t, s.Admin, "a", change.Batch{Settings: &change.Tuning{LeaseTTL: new(ring.Duration(ttl))}})
	require.NoError(t, f.Release(t.Context(), "a", "n1", f.leases["n1"]))
	f.grant("n1", 0)
	backup := backUp(t, s.Admin)
	began := time.Now()
	restore(t, s, backup)
	_, err := f.Renew(t.Context(), "a", "n1", admin.Renewal{Lease: f.leases["n1"]})
	require.Equal(t, http.StatusGone, admin.StatusOf(err))
	ringtest.Eventually(t, "a lease", func() bool {
		_, err := f.Grant(t.Context(), "a", "n1", lease.Claim{Storage: "disk-n1"}, 0)
		return err == nil
	})
	require.Greater(t, time.Since(began), ttl)
}

func TestRingBackedUpBeforeItsFirstMembersStaysHeld(t *testing.T) {
	t.Parallel()
	s := ringtest.Start(t)
	ringtest.Create(t, s.Admin, "a", change.Settings{Partitions: 16})
	backup := backUp(t, s.Admin)
	f := &fleet{Client: s.Admin, t: t, name: "a", leases: map[string]string{}}
	f.join("n1", "n2")
	joined := f.driveTo(ring.Stable)
	restore(t, s, backup)
	// Once this change has run, the leader has had its chance to end the hold.
	// The scripts in transition show that no wait, however long, ends it.
	ringtest.Run(t, s.Admin, "a", change.Batch{Settings: &change.Tuning{LeaseTTL: new(ring.Duration(time.Hour))}})
	require.Equal(t, lease.Ahead, f.grant("n1", joined.Epoch()).Standing)
	held, err := s.Admin.Ring(t.Context(), "a")
	require.NoError(t, err)
	require.Equal(t, []string{"n1"}, held.Ahead)
	_, err = s.Admin.Run(t.Context(), "a", change.Batch{Resume: true})
	require.ErrorContains(t, err, "node n1 has seen ranges move")
	ringtest.Run(t, s.Admin, "a", change.Batch{Resume: true, Force: true})
	require.Zero(t, f.ring().Held())
}

func TestResumeIsNotRestored(t *testing.T) {
	t.Parallel()
	s := ringtest.Start(t)
	f := newFleet(t, s.Admin, "a", ring.Exclusive, time.Minute, "n1")
	restore(t, s, backUp(t, s.Admin))
	resume, err := f.Submit(t.Context(), "a", change.Batch{Resume: true}, 0)
	require.NoError(t, err)
	restore(t, s, backUp(t, s.Admin))
	resume, err = f.Change(t.Context(), "a", resume.ID, 0)
	require.NoError(t, err)
	require.Equal(t, change.Aborted, resume.State, "whoever asked knew nothing of what has moved since")
}

func TestRestoreWaitsOutLeasesLongerThanTheSetting(t *testing.T) {
	t.Parallel()
	s := ringtest.Start(t)
	f := newFleet(t, s.Admin, "a", ring.Exclusive, time.Minute, "n1")
	before := backUp(t, s.Admin)
	ringtest.Run(t, s.Admin, "a", change.Batch{Settings: &change.Tuning{LeaseTTL: new(ring.Duration(time.Second))}})
	after, kept := backUp(t, s.Admin), f.ring()
	// n1 still has its lease of a minute, and the wait is one lease_ttl.
	restore(t, s, after)
	require.EqualValues(t, time.Minute, f.ring().Settings().LeaseTTL)
	restore(t, s, before, kept)
	require.EqualValues(t, time.Minute, f.ring().Settings().LeaseTTL)
}
