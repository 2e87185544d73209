package client_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/ring"
)

// restored returns the snapshot that restoring a backup of one epoch gives.
func (h history) restored(t *testing.T, backup int, epoch uint64) *ring.Delta {
	d := h.rings[backup].Draft(time.Now())
	d.Epoch = epoch
	d.Held = uint64(backup)
	r, err := h.rings[backup].Next(d)
	require.NoError(t, err)
	return r.Snapshot()
}

func epochIn(t *testing.T, path string) int {
	t.Helper()
	r, err := client.ReadFile(path)
	require.NoError(t, err)
	return int(r.Epoch())
}

// runOnFile runs a client on a file until it has been sent these epochs.
func runOnFile(t *testing.T, file string, events ...*ring.Delta) client.Status {
	c, w := newScripted(t).connect(client.Config{File: file}, events[0])
	w.send(events[1:]...)
	awaitEpoch(t, c, events[len(events)-1].Epoch)
	require.NoError(t, c.Close())
	return c.Status()
}

func TestARestoreNeverCostsTheNewerRing(t *testing.T) {
	h := newHistory(t, "u", 5)
	run := func(name string, test func(t *testing.T, file, aside string)) {
		t.Run(name, func(t *testing.T) {
			file := filepath.Join(t.TempDir(), "ring")
			test(t, file, file+".before-restore")
		})
	}
	run("running, and restored twice", func(t *testing.T, file, aside string) {
		runOnFile(t, file, h.snapshot(3), h.deltas[4], h.deltas[5], h.restored(t, 2, 100), h.restored(t, 2, 200))
		require.Equal(t, 5, epochIn(t, aside))
		require.Equal(t, 200, epochIn(t, file))
	})
	run("started from the file", func(t *testing.T, file, aside string) {
		runOnFile(t, file, h.snapshot(4))
		runOnFile(t, file, h.restored(t, 2, 100))
		runOnFile(t, file, h.restored(t, 2, 200))
		require.Equal(t, 4, epochIn(t, aside))
	})
	run("crashed between the two writes", func(t *testing.T, file, aside string) {
		runOnFile(t, aside, h.snapshot(5))
		runOnFile(t, file, h.snapshot(4))
		runOnFile(t, file, h.restored(t, 2, 100))
		require.Equal(t, 5, epochIn(t, aside))
	})
	run("cannot be set aside", func(t *testing.T, file, aside string) {
		require.NoError(t, os.Mkdir(aside, 0o700))
		runOnFile(t, file, h.snapshot(4))
		require.Error(t, runOnFile(t, file, h.restored(t, 2, 100), h.restored(t, 2, 200)).FileErr)
		require.Equal(t, 4, epochIn(t, file))
	})
	run("the backup is as new", func(t *testing.T, file, aside string) {
		runOnFile(t, file, h.snapshot(4), h.restored(t, 4, 100))
		require.NoFileExists(t, aside)
	})
}

func TestTheRingFileIsStagedBesideItselfAndLeftoversAreSwept(t *testing.T) {
	dir, elsewhere := t.TempDir(), t.TempDir()
	t.Setenv("TMPDIR", elsewhere)
	longAgo := time.Unix(1e9, 0)
	require.NoError(t, os.Chtimes(elsewhere, longAgo, longAgo))
	file, other := filepath.Join(dir, "ring"), filepath.Join(dir, "ring2.staging-1")
	require.NoError(t, os.WriteFile(file+".staging-1", nil, 0o600))
	require.NoError(t, os.WriteFile(other, nil, 0o600))
	require.NoError(t, runOnFile(t, file, newHistory(t, "u", 2).snapshot(2)).FileErr)
	left, err := filepath.Glob(filepath.Join(dir, "*"))
	require.NoError(t, err)
	require.Equal(t, []string{file, other}, left)
	info, err := os.Stat(elsewhere)
	require.NoError(t, err)
	require.True(t, info.ModTime().Equal(longAgo), "nothing was made in TMPDIR")
}
