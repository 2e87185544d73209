package ringstore_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringtest"
	"github.com/ringward/ringward/transition"
)

// fill commits epochs of about 30 KiB until the store stays full, and returns the last that was answered.
func (s *store) fill(name string) (answered *ring.Ring) {
	s.t.Helper()
	ringtest.Eventually(s.t, "the store to fill", func() bool {
		snap := s.Snapshot(name)
		step := nextStep(s.t, snap, 100, 200)
		sent := time.Now()
		err := s.Commit(s.t.Context(), ringstore.Leadership{}, snap, step)
		if err == nil {
			answered = step.Ring
			return false
		}
		require.ErrorIs(s.t, err, refusal.Full)
		require.False(s.t, s.UninterruptedSince().Before(sent), "time must not count against nodes")
		// Any other refusal lasts only until the store has been compacted.
		return strings.Contains(err.Error(), "--quota")
	})
	return answered
}

// overfill takes a store past the least quota, with keys that go only when the ring is deleted.
func (s *store) overfill(name string) {
	s.t.Helper()
	for i := range ringstore.MinQuota>>20 + 1 {
		key := fmt.Sprint(ringstore.DefaultPrefix, "log/", name, "/filler", i)
		_, err := s.Etcd().Put(s.t.Context(), key, strings.Repeat("x", 1<<20))
		require.NoError(s.t, err)
	}
}

func (s *store) requireHolds(r *ring.Ring) {
	s.t.Helper()
	stored, err := s.Epoch(s.t.Context(), r.Name(), r.Epoch())
	require.NoError(s.t, err)
	require.Equal(s.t, r.Checksum(), stored.Checksum())
}

func TestEmbeddedFreesSpaceByItself(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := open(t, ringstore.Config{DataDir: dir, Quota: ringstore.MinQuota})
	s.create("a")
	file, err := os.Open(filepath.Join(dir, "etcd/member/snap/db")) // held open, so that no other file gets its inode
	require.NoError(t, err)
	defer file.Close()
	step := &transition.Step{Departed: []transition.Departure{{ID: strings.Repeat("d", 200<<10)}}}
	for range 4 * ringstore.MinQuota / (200 << 10) {
		ringtest.Eventually(t, "space", func() bool { return s.Commit(t.Context(), ringstore.Leadership{}, s.Snapshot("a"), step) == nil })
	}
	ringtest.Eventually(t, "the old revisions to go", func() bool {
		used, quota := s.Usage()
		return used > 0 && used < quota
	})
	before, err := file.Stat()
	require.NoError(t, err)
	after, err := os.Stat(file.Name())
	require.NoError(t, err)
	require.True(t, os.SameFile(before, after), "defragmenting a large store would outlast every lease")
}

func TestWaysOutOfAFullQuota(t *testing.T) {
	t.Parallel()
	config := ringstore.Config{DataDir: t.TempDir(), Quota: ringstore.MinQuota}
	s, leadership := open(t, config), ringstore.Leadership{}
	s.create("a")
	awaitCommit := func(name string) {
		t.Helper()
		ringtest.Eventually(t, "space", func() bool {
			snap := s.Snapshot(name)
			return s.Commit(t.Context(), leadership, snap, nextStep(t, snap, 1, 1)) == nil
		})
	}

	answered := s.fill("a")
	s.requireHolds(answered)
	require.NoError(t, s.Prune(t.Context(), leadership, s.Snapshot("a"), 5))
	awaitCommit("a")

	s.create("b")
	s.fill("b")
	require.NoError(t, s.Delete(t.Context(), s.Snapshot("b")))
	require.Nil(t, s.Snapshot("b"))
	awaitCommit("a")

	answered = s.fill("a")
	s.close()
	s = open(t, config)
	s.requireHolds(answered)
	s.close()
	config.Quota *= 2
	s = open(t, config)
	awaitCommit("a")
}

func TestFullExternalEtcd(t *testing.T) {
	t.Parallel()
	m := etcdtest.Lone(t, "--quota-backend-bytes=2000000")
	etcd, leader, other := m.Client(), open(t, configFor(m)), open(t, configFor(m))
	leadership, leading := leader.lead()
	leader.create("a")
	answered := other.synced("a").Ring
	id, err := other.Grant(t.Context(), other.Snapshot("a"), "n", lease.Claim{})
	require.NoError(t, err)
	ringtest.Eventually(t, "another program to fill etcd", func() bool {
		require.NoError(t, other.Renew(t.Context(), "a", "n", id))
		_, err := etcd.Put(t.Context(), "theirs", strings.Repeat("x", 100<<10))
		return err != nil
	})
	ringtest.Eventually(t, "the idle leader to notice", func() bool { return leader.Full() != nil })
	_, err = other.Grant(t.Context(), other.Snapshot("a"), "m", lease.Claim{})
	require.ErrorIs(t, err, refusal.Full)
	require.ErrorIs(t, other.Full(), refusal.Full)
	require.NoError(t, other.Renew(t.Context(), "a", "n", id))
	require.NoError(t, other.Release(t.Context(), "a", "n", id))
	require.NoError(t, other.Sync(t.Context()))
	_, err = etcd.Get(t.Context(), "theirs", clientv3.WithRev(1))
	require.NoError(t, err, "it was compacted unasked")

	cured := m.Cure(etcd)
	ringtest.Eventually(t, "the leader to notice the space", func() bool { return leader.Full() == nil })
	require.True(t, leader.UninterruptedSince().After(cured))
	require.NoError(t, leading.Err())
	leader.requireHolds(answered)
	leader.advance(leadership, "a", 1)
}

func TestNearlyFullDiskRefusesWrites(t *testing.T) {
	config := ringstore.Config{DataDir: t.TempDir()}
	s := open(t, config)
	s.create("a")
	s.close()
	t.Run("short of space", func(t *testing.T) {
		ringstore.SetDiskReserve(t, math.MaxUint64)
		s := open(t, config)
		ringtest.Eventually(t, "the disk to be checked", func() bool { return s.Full() != nil })
		err := s.Commit(t.Context(), ringstore.Leadership{}, s.Snapshot("a"), nextStep(t, s.Snapshot("a"), 1, 1))
		require.ErrorIs(t, err, refusal.Full)
		require.ErrorContains(t, err, "disk has")
		_, err = ringstore.Open(t.Context(), ringstore.Config{DataDir: t.TempDir()})
		require.ErrorContains(t, err, "a new store needs")
	})
	require.EqualValues(t, 2, open(t, config).advance(ringstore.Leadership{}, "a", 1).Epoch())
}

func TestOwnersOfARingDeletedFromAFullStoreAreWaitedFor(t *testing.T) {
	t.Parallel()
	s := open(t, ringstore.Config{DataDir: t.TempDir(), Quota: ringstore.MinQuota})
	create := func(uid string) error {
		settings := change.Settings{Handoff: ring.Exclusive, Tuning: change.Tuning{LeaseTTL: new(ring.Duration(time.Minute))}}
		r, err := ring.New("a", uid, settings.Complete(), time.Now())
		require.NoError(t, err)
		return s.Create(t.Context(), r, ring.DefaultPace(), change.Entry{Epoch: 1})
	}
	require.NoError(t, create("first"))
	s.advance(ringstore.Leadership{}, "a", 1)
	_, err := s.Grant(t.Context(), s.Snapshot("a"), "n0", lease.Claim{})
	require.NoError(t, err)
	s.overfill("a")
	ringtest.Eventually(t, "the store to be full", func() bool { return s.Full() != nil })

	require.NoError(t, s.Delete(t.Context(), s.Snapshot("a")))
	ringtest.Eventually(t, "room", func() bool { return create("second") == nil })
	_, err = s.Grant(t.Context(), s.Snapshot("a"), "n1", lease.Claim{})
	require.ErrorIs(t, err, refusal.Locked)
}
