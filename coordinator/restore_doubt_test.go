package coordinator_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/coordinator"
	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringtest"
	rules "github.com/ringward/ringward/transition/restore"
)

func TestRingFileOutweighsBackupOfHeldRing(t *testing.T) {
	t.Parallel()
	s := ringtest.Start(t)
	f := newFleet(t, s.Admin, "a", ring.Shared, time.Minute, "n1")
	backup := backUp(t, s.Admin)
	f.join("n2")
	moved := f.driveTo(ring.Stable)
	restore(t, s, backup)
	restore(t, s, backUp(t, s.Admin), moved)
	require.Equal(t, moved.Epoch(), f.ring().Held())
	requireSameOwners(t, moved, f.ring())
}

func TestRingBackedUpBeforeItsFirstMembersStaysHeld(t *testing.T) {
	t.Parallel()
	s := ringtest.Start(t)
	ringtest.Create(t, s.Admin, "a", change.Settings{Partitions: 16})
	backup := backUp(t, s.Admin)
	f := &fleet{s.Admin, t, "a", map[string]string{}}
	f.join("n1", "n2")
	joined := f.driveTo(ring.Stable)
	restore(t, s, backup)
	// The leader is at work on the ring. That the hold outlasts any wait is in transition's scripts.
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

func TestRingCreatedAfterTheBackup(t *testing.T) {
	t.Parallel()
	s := ringtest.Start(t)
	ringtest.Create(t, s.Admin, "b", smallTimed, "n1")
	backup := backUp(t, s.Admin)
	f := newFleet(t, s.Admin, "a", ring.Shared, time.Minute, "n1")
	first, last := f.ring(), f.join("n2")
	cutover, moved := f.driveTo(ring.Cutover), f.driveTo(ring.Stable)

	namesake, err := ring.New("a", "another", first.Settings(), time.Now())
	require.NoError(t, err)
	_, err = coordinator.Restore(t.Context(), restoration(t, s.Config.Store, backup, first, namesake))
	require.ErrorContains(t, err, "uid another")

	restore(t, s, backup, first, cutover)
	again := restoration(t, s.Config.Store, backup, f.ring())
	again.Store, again.Backup.Taken = ringstore.Config{DataDir: t.TempDir()}, time.Now().Add(-time.Hour)
	done, err := coordinator.Restore(t.Context(), again)
	require.NoError(t, err)
	require.LessOrEqual(t, done.Rings[1].Epoch(), uint64(time.Now().UnixMilli()), "an epoch from after the backup is no lead over the clock")

	restore(t, s, backUp(t, s.Admin))
	require.Equal(t, 1, ringAt(t, s.Admin, "b", 0).NumNodes())
	require.Equal(t, moved.UID(), f.ring().UID())
	require.Equal(t, cutover.Epoch(), f.ring().Held())
	requireSameOwners(t, moved, f.ring())
	_, err = s.Admin.Tenures(t.Context(), "a", "key")
	require.NoError(t, err)
	for _, id := range ringtest.IDs(2) {
		require.Equal(t, lease.Member, f.grant(id, cutover.Epoch()).Standing)
	}
	eventually(t, "the ring to be released", func() bool { return f.ring().Held() == 0 })
	require.Greater(t, f.join("n3").ID, last.ID)
}

func TestRingFileFromChangeOfReplicas(t *testing.T) {
	t.Parallel()
	s := ringtest.Start(t)
	f := newFleet(t, s.Admin, "a", ring.Shared, time.Minute, "n1", "n2", "n3")
	backup := backUp(t, s.Admin)
	_, err := f.Submit(t.Context(), "a", change.Batch{Replicas: 3}, 0)
	require.NoError(t, err)
	transfer, cutover := f.driveTo(ring.Transfer), f.driveTo(ring.Cutover)
	for kept, want := range map[*ring.Ring]int{transfer: 1, cutover: 3} {
		restore(t, s, backup, kept)
		require.Len(t, f.ring().RangeOf(0).Owners, want)
		require.Equal(t, want, f.ring().Settings().Replicas)
	}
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

// aheadOfTheClock stores a backup's rings as a restore does on a machine whose clock is a year fast.
func aheadOfTheClock(t *testing.T, r coordinator.Restoration) (epoch uint64) {
	t.Helper()
	epoch = uint64(time.Now().AddDate(1, 0, 0).UnixMilli())
	sources, err := rules.Sources(r.Backup.Rings, nil)
	require.NoError(t, err)
	result, err := sources[0].Restore(rules.Conditions{Taken: r.Backup.Taken, Now: time.Now(), Highest: epoch - 1})
	require.NoError(t, err)
	target, err := ringstore.OpenTarget(t.Context(), r.Store)
	require.NoError(t, err)
	defer target.Close()
	_, err = target.Restore(t.Context(), r.Backup, []rules.Result{result})
	require.NoError(t, err)
	return epoch
}

func TestEpochsAheadOfTheClockAreNotReused(t *testing.T) {
	t.Parallel()
	s := ringtest.Start(t)
	ringtest.Create(t, s.Admin, "a", smallTimed, "n1")
	early := backUp(t, s.Admin)
	s.Stop()
	aheadOfTheClock(t, restoration(t, s.Config.Store, early))
	s.Restart()
	s.Admin = ringtest.Admin(t, s.URL)
	backup := backUp(t, s.Admin)
	for _, withFile := range []bool{false, false, true} {
		kept := ringAt(t, s.Admin, "a", 0)
		last := ringtest.Run(t, s.Admin, "a", ringtest.Join("n2"))
		if withFile {
			restore(t, s, early, kept)
		} else {
			restore(t, s, backup)
		}
		require.Greater(t, ringAt(t, s.Admin, "a", 0).Epoch(), last.Epoch)
		require.Greater(t, ringtest.Run(t, s.Admin, "a", ringtest.Join("n3")).ID, last.ID)
	}
}

func TestDataDirectoryFromTheFutureIsRefused(t *testing.T) {
	t.Parallel()
	r := restoration(t, ringstore.Config{DataDir: t.TempDir()}, readFile(t, formatOne+"/backup"))
	r.Backup.Taken = time.Now().Add(-time.Hour)
	old := filepath.Join(r.Store.DataDir, "etcd")
	require.NoError(t, errors.Join(os.Mkdir(old, 0o700), os.Chtimes(old, time.Time{}, time.Now().Add(time.Hour))))
	_, err := coordinator.Restore(t.Context(), r)
	require.ErrorContains(t, err, "set the clock")
}

func TestRestoreOverExternalEtcd(t *testing.T) {
	t.Parallel()
	s, m := ringtest.Start(t), etcdtest.Lone(t)
	ringtest.Create(t, s.Admin, "a", smallTimed, "n1")
	backup, store := backUp(t, s.Admin), ringstore.Config{Endpoints: []string{m.URL}}

	t.Run("another program's keys stay", func(t *testing.T) {
		etcd, theirs := m.Client(), ringstore.Config{Endpoints: store.Endpoints, Prefix: "/app/"}
		_, err := etcd.Put(t.Context(), "/app/log/level", "debug")
		require.NoError(t, err)
		_, err = coordinator.Restore(t.Context(), restoration(t, theirs, backup))
		require.ErrorContains(t, err, "/app/log/level")
		found, err := etcd.Get(t.Context(), "/app/log/level")
		require.NoError(t, err)
		require.Len(t, found.Kvs, 1)
	})

	t.Run("its highest epoch outlives an interruption", func(t *testing.T) {
		highest := aheadOfTheClock(t, restoration(t, store, backup))
		err := interrupt(t, store, backup)
		require.ErrorIs(t, err, io.ErrClosedPipe)
		done, again := coordinator.Restore(t.Context(), restoration(t, store, backup))
		require.NoError(t, again)
		require.Greater(t, done.Rings[0].Epoch(), highest)
		require.ErrorContains(t, err, "no coordinator serves")
	})
}

func TestBackupOverwrittenDuringRestore(t *testing.T) {
	t.Parallel()
	s := ringtest.Start(t)
	other := backUp(t, s.Admin)
	ringtest.Create(t, s.Admin, "a", smallTimed, "n1")
	file := bytes.NewReader(backUp(t, s.Admin))
	b, err := ringstore.ReadBackup(file)
	require.NoError(t, err)
	s.Stop()
	_, err = coordinator.Restore(t.Context(), coordinator.Restoration{Store: s.Config.Store, Backup: b, Confirm: func() error {
		file.Reset(other)
		return nil
	}})
	require.ErrorContains(t, err, "changed while")
	require.NoDirExists(t, filepath.Join(s.Config.Store.DataDir, "etcd.restoring"), "it takes room that the old data may need")
}
