package coordinator_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/coordinator"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringtest"
)

func TestRingThatMovedAfterTheBackup(t *testing.T) {
	t.Parallel()
	s := ringtest.Start(t)
	f := newFleet(t, s.Admin, "a", ring.Shared, time.Minute, "n1")
	first := f.ring()
	f.join("n2")
	f.driveTo(ring.Stable)
	backup := backUp(t, s.Admin)
	f.join("n3")
	moved := f.driveTo(ring.Stable)
	f.join("n4")
	transfer := f.driveTo(ring.Transfer)
	cutover := f.driveTo(ring.Cutover)
	last := f.driveTo(ring.Stable)

	// Without a ring file, the nodes' disks are ahead of the restored ring.
	restore(t, s, backup)
	held := f.ring()
	for _, id := range []string{"n1", "n2", "n3"} {
		duties := f.grant(id, last.Epoch())
		require.Equal(t, lease.Ahead, duties.Standing)
		require.Empty(t, duties.Serve)
		require.Empty(t, duties.Drop)
	}

	s.Stop()
	foreign, err := ring.New("a", "another", first.Settings(), time.Now())
	require.NoError(t, err)
	refusals := map[*ring.Ring]string{first: "older than the backup", held: "an earlier restore", foreign: "has ring a with uid another"}
	for kept, want := range refusals {
		_, err := coordinator.Restore(t.Context(), restoration(t, s.Config.Store, backup, kept))
		require.ErrorContains(t, err, want)
	}

	// A file from before cutover goes back, and one from cutover goes forward.
	for _, c := range []struct{ kept, want *ring.Ring }{{transfer, moved}, {cutover, last}, {last, last}} {
		restore(t, s, backup, c.kept, moved)
		require.Equal(t, c.want.Nodes(), f.ring().Nodes())
		require.Equal(t, c.kept.Epoch(), f.ring().Held())
		requireSameOwners(t, c.want, f.ring())
	}
	for _, id := range ringtest.IDs(4) {
		require.Equal(t, lease.Member, f.grant(id, last.Epoch()).Standing)
	}
	ringtest.Eventually(t, "the ring to be released", func() bool { return f.ring().Held() == 0 })
}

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

func TestRingCreatedAfterTheBackup(t *testing.T) {
	t.Parallel()
	s := ringtest.Start(t)
	ringtest.Create(t, s.Admin, "b", smallTimed, "n1")
	backup := backUp(t, s.Admin)
	f := newFleet(t, s.Admin, "a", ring.Shared, time.Minute, "n1")
	first := f.ring()
	lastChange := f.join("n2")
	cutover := f.driveTo(ring.Cutover)
	moved := f.driveTo(ring.Stable)

	namesake, err := ring.New("a", "another", first.Settings(), time.Now())
	require.NoError(t, err)
	_, err = coordinator.Restore(t.Context(), restoration(t, s.Config.Store, backup, first, namesake))
	require.ErrorContains(t, err, "uid another")

	restore(t, s, backup, first, cutover)
	again := restoration(t, s.Config.Store, backup, f.ring())
	again.Store = ringstore.Config{DataDir: t.TempDir()}
	again.Backup.Taken = time.Now().Add(-time.Hour)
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
	ringtest.Eventually(t, "the ring to be released", func() bool { return f.ring().Held() == 0 })
	require.Greater(t, f.join("n3").ID, lastChange.ID)
}

func TestRingFileFromChangeOfReplicas(t *testing.T) {
	t.Parallel()
	s := ringtest.Start(t)
	f := newFleet(t, s.Admin, "a", ring.Shared, time.Minute, "n1", "n2", "n3")
	backup := backUp(t, s.Admin)
	_, err := f.Submit(t.Context(), "a", change.Batch{Replicas: 3}, 0)
	require.NoError(t, err)
	transfer := f.driveTo(ring.Transfer)
	cutover := f.driveTo(ring.Cutover)
	for kept, want := range map[*ring.Ring]int{transfer: 1, cutover: 3} {
		restore(t, s, backup, kept)
		require.Len(t, f.ring().RangeOf(0).Owners, want)
		require.Equal(t, want, f.ring().Settings().Replicas)
	}
}
