package ringstore_test

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringtest"
)

// These tests have one lease, that of node n in ring a.
const leaseKeyOfN = ringstore.DefaultPrefix + "live/a/lease/n"

func (s *store) createWithLease(ttl time.Duration) (id int64) {
	s.t.Helper()
	settings := change.Settings{Tuning: change.Tuning{LeaseTTL: new(ring.Duration(ttl))}}
	r, err := ring.New("a", "uid-a", settings.Complete(), time.Now())
	require.NoError(s.t, err)
	require.NoError(s.t, s.Create(s.t.Context(), r, ring.DefaultPace(), change.Entry{Epoch: 1}))
	id, err = s.Grant(s.t.Context(), s.Snapshot("a"), "n", lease.Claim{Storage: "disk"})
	require.NoError(s.t, err)
	return id
}

func (s *store) dropLease() { revokeTimerOf(s.t, s.Etcd(), "live/a/lease/n") }

func (s *store) lease() lease.Lease { return s.Snapshot("a").Leases["n"] }

func (s *store) awaitLapse() {
	s.t.Helper()
	ringtest.Eventually(s.t, "the lease to lapse", func() bool { return s.lease().Lapsed })
}

// awaitEnd returns a time after the lease's end, and requires that it leaves no key.
func (s *store) awaitEnd() time.Time {
	s.t.Helper()
	ringtest.Eventually(s.t, "the lease to end", func() bool { return s.lease().ID == 0 })
	ended := time.Now()
	require.Zero(s.t, countKeys(s.t, s.Etcd(), "live/a/grant/")+countKeys(s.t, s.Etcd(), "live/a/lease/"))
	return ended
}

func onEachEtcd(t *testing.T, test func(t *testing.T, config ringstore.Config)) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) {
		t.Parallel()
		test(t, ringstore.Config{DataDir: t.TempDir()})
	})
	t.Run("external", func(t *testing.T) {
		t.Parallel()
		test(t, configFor(etcdtest.Lone(t)))
	})
}

func TestDroppedLeaseLastsItsTTLFromTheLastRenewal(t *testing.T) {
	onEachEtcd(t, func(t *testing.T, config ringstore.Config) {
		const ttl = 3 * time.Second
		s := open(t, config)
		id := s.createWithLease(ttl)
		// It renews for a while, so that counting from the grant would end the lease too soon.
		granted := time.Now()
		var sent time.Time
		for sent.Sub(granted) < ttl/4 {
			sent = time.Now()
			require.NoError(t, s.Renew(t.Context(), "a", "n", id))
		}
		s.dropLease()
		require.GreaterOrEqual(t, s.awaitEnd().Sub(sent), ttl)
		require.ErrorIs(t, s.Renew(t.Context(), "a", "n", id), ringstore.ErrLeaseEnded)
	})
}

func TestDroppedLeaseOutlastsARestart(t *testing.T) {
	onEachEtcd(t, func(t *testing.T, config ringstore.Config) {
		s := open(t, config)
		id := s.createWithLease(time.Hour)
		want := s.lease()
		s.dropLease()
		s.close()

		s = open(t, config)
		want.Lapsed = true
		require.Equal(t, want, s.lease())
		_, err := s.Grant(t.Context(), s.Snapshot("a"), "n", lease.Claim{})
		require.ErrorIs(t, err, ringstore.ErrStale)
		require.NoError(t, s.Release(t.Context(), "a", "n", id))
		s.awaitEnd()
		require.ErrorIs(t, s.Release(t.Context(), "a", "n", id), ringstore.ErrLeaseEnded, "as after a reply that was lost")
	})
}

func TestOnlyALoneCoordinatorCountsFromItsOwnLastRenewal(t *testing.T) {
	onEachEtcd(t, func(t *testing.T, config ringstore.Config) {
		s := open(t, config)
		id := s.createWithLease(time.Hour)
		require.NoError(t, s.Renew(t.Context(), "a", "n", id))
		dropped := time.Now()
		s.dropLease()
		s.awaitLapse()
		lone := config.DataDir != ""
		require.Equal(t, lone, s.NextLeaseEnd("a").Before(dropped.Add(time.Hour)))
	})
}

func TestRenewalsPutADroppedLeaseBack(t *testing.T) {
	onEachEtcd(t, func(t *testing.T, config ringstore.Config) {
		s := open(t, config)
		id := s.createWithLease(time.Hour)
		want := s.lease()
		for ack := uint64(1); ack <= 20; ack++ {
			var calls sync.WaitGroup
			for range 3 {
				calls.Go(func() { assert.NoError(t, s.Renew(t.Context(), "a", "n", id)) })
			}
			s.dropLease()
			calls.Wait()
			want.Report.Ack = ack
			require.NoError(t, s.Report(t.Context(), "a", "n", id, func(lease.Report) (lease.Report, bool) { return want.Report, true }))
			require.Equal(t, want, s.lease(), "the id and the revision, which is in fences, stay")
		}
	})
}

func TestLeaseThatWasPutBackIsNotEndedForItsEarlierLapse(t *testing.T) {
	t.Parallel()
	m := etcdtest.Lone(t)
	slow, other := open(t, configFor(m)), open(t, configFor(m))
	id := other.createWithLease(time.Hour)
	other.dropLease()
	slow.synced("a")
	slow.awaitLapse()
	firstLapse := slow.Snapshot("a")
	require.NoError(t, other.Renew(t.Context(), "a", "n", id))
	other.dropLease()
	require.ErrorIs(t, slow.EndLease(t.Context(), firstLapse, "n"), ringstore.ErrStale)
	require.Equal(t, id, slow.synced("a").Leases["n"].ID)
}

// A member of etcd that was deposed renews a lease whose key its successor has
// deleted. Deleting the key alone, behind a watch that is cut, looks the same.
func TestRenewalIsNotAnsweredOnEtcdsWordAlone(t *testing.T) {
	t.Parallel()
	s := open(t, configFor(etcdtest.Lone(t)))
	id := s.createWithLease(time.Hour)
	stale := s.Snapshot("a")
	_, err := s.Etcd().Delete(t.Context(), leaseKeyOfN)
	require.NoError(t, err)
	require.ErrorIs(t, s.RestartTimer(t.Context(), stale, "n"), ringstore.ErrLeaseEnded)
	require.NoError(t, s.Renew(t.Context(), "a", "n", id))
	require.EqualValues(t, 1, countKeys(t, s.Etcd(), "live/a/lease/"))
}

func TestLeaseOfTheFirstVersionIsWaitedForToo(t *testing.T) {
	onEachEtcd(t, func(t *testing.T, config ringstore.Config) {
		s := open(t, config)
		s.create("a")
		timer, err := s.Etcd().Grant(t.Context(), 3600)
		require.NoError(t, err)
		const stored = `{"id":"0","revision":"0","ttl":"1h","claim":{"storage_id":"disk"},"report":{}}`
		written, err := s.Etcd().Put(t.Context(), leaseKeyOfN, stored, clientv3.WithLease(timer.ID))
		require.NoError(t, err)
		s.close()

		s = open(t, config)
		s.dropLease()
		s.close()
		want := lease.Lease{
			ID: int64(timer.ID), Revision: written.Header.Revision, TTL: ring.Duration(time.Hour), Claim: lease.Claim{Storage: "disk"}, Lapsed: true,
		}
		require.Equal(t, want, open(t, config).lease())
	})
}

func TestDeletedRingLeavesNoLease(t *testing.T) {
	t.Parallel()
	s := open(t, ringstore.Config{DataDir: t.TempDir()})
	old := s.createWithLease(time.Hour)
	s.dropLease()
	require.NoError(t, s.Delete(t.Context(), s.Snapshot("a")))
	require.Zero(t, countKeys(t, s.Etcd(), "live/a/"))
	s.createWithLease(time.Hour)
	require.ErrorIs(t, s.Renew(t.Context(), "a", "n", old), ringstore.ErrLeaseEnded)
}

// Writing a key with etcdctl, as in mending it, detaches it from its etcd lease.
func TestLeaseKeyThatIsWrittenByHandCountsAsDroppedFromThen(t *testing.T) {
	t.Parallel()
	s := open(t, configFor(etcdtest.Lone(t)))
	id := s.createWithLease(time.Hour)
	found, err := s.Etcd().Get(t.Context(), leaseKeyOfN)
	require.NoError(t, err)
	renewed := time.Now()
	require.NoError(t, s.Renew(t.Context(), "a", "n", id))
	_, err = s.Etcd().Put(t.Context(), leaseKeyOfN, string(found.Kvs[0].Value))
	require.NoError(t, err)
	s.awaitLapse()
	require.True(t, s.NextLeaseEnd("a").After(renewed.Add(time.Hour)))
}
