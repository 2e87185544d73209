package coordinator_test

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/coordinator"
	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringtest"
	rules "github.com/ringward/ringward/transition/restore"
)

func TestRestoreNeverReusesANumber(t *testing.T) {
	t.Parallel()
	s := ringtest.Start(t)
	ringtest.Create(t, s.Admin, "a", smallTimed, "n1", "n2")
	saved, backup := ringAt(t, s.Admin, "a", 0), backUp(t, s.Admin)
	c := ringtest.Dial(t, client.Config{Endpoints: []string{s.URL}, Ring: "a"})
	embedded := s.Config.Store
	shared := ringstore.Config{Endpoints: []string{etcdtest.Lone(t).URL}}

	// Each round hands out more numbers, and then restores a backup from before them.
	var last change.Status
	for i, store := range []ringstore.Config{embedded, embedded, shared, shared, embedded} {
		status := ringtest.Run(t, s.Admin, "a", ringtest.Join("later"))
		require.Greater(t, status.ID, last.ID)
		last = status
		ringtest.Create(t, s.Admin, "newer", smallTimed)
		if i == 4 { // the way back from an external etcd
			ringtest.Run(t, s.Admin, "a", change.Batch{Leave: []string{"later"}})
			require.NoError(t, s.Admin.DeleteRing(t.Context(), "newer", false))
			saved, backup = ringAt(t, s.Admin, "a", 0), backUp(t, s.Admin)
		}
		s.Config.Store = store
		restore(t, s, backup)

		r := ringtest.Until(t, c, "the restored ring", func(r *ring.Ring) bool { return r.Epoch() >= ringAt(t, s.Admin, "a", 0).Epoch() })
		require.Greater(t, r.Epoch(), last.Epoch)
		require.Equal(t, saved.Nodes(), r.Nodes())
		require.Zero(t, r.Held())
		requireSameOwners(t, saved, r)
		for rg := range r.All() {
			require.Equal(t, r.Epoch(), rg.Version)
		}
		_, err := s.Admin.Ring(t.Context(), "newer")
		require.Equal(t, http.StatusNotFound, admin.StatusOf(err))

		// History goes straight from the backup's last epoch to the restored one.
		history, err := s.Admin.Epochs(t.Context(), "a", change.Filter{Limit: 100})
		require.NoError(t, err)
		require.Contains(t, history.Epochs[0].Summary, "restore the backup of")
		require.Equal(t, saved.Epoch(), history.Epochs[1].Epoch)
		for _, entry := range history.Epochs {
			require.Equal(t, entry.Time, ringAt(t, s.Admin, "a", entry.Epoch).Time())
		}
		then, err := s.Admin.Snapshot(t.Context(), "a", admin.When{Time: r.Time().Add(-time.Nanosecond)})
		require.NoError(t, err)
		require.Equal(t, saved.Checksum(), then.Checksum())
		_, err = s.Admin.Epoch(t.Context(), "a", saved.Epoch()+1)
		require.Equal(t, http.StatusNotFound, admin.StatusOf(err), "that number stood for another ring")
		_, err = s.Admin.Tenures(t.Context(), "a", "key")
		require.NoError(t, err)
	}
}

// restoreUnderFastClock stores a backup's rings as a restore does on a machine whose clock is a year fast.
func restoreUnderFastClock(t *testing.T, r coordinator.Restoration) (epoch uint64) {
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
	restoreUnderFastClock(t, restoration(t, s.Config.Store, early))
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
