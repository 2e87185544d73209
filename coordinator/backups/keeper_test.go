package backups

import (
	"context"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/coordinator/workqueue"
	"github.com/ringward/ringward/ringstore"
)

// newTestKeeper returns a keeper of a real store with no rings, which runs only when it is called.
func newTestKeeper(t *testing.T) *Keeper {
	store, err := ringstore.Open(t.Context(), ringstore.Config{DataDir: t.TempDir()})
	require.NoError(t, err)
	t.Cleanup(store.Close)
	source := Source{Store: store, Limiter: workqueue.New(workqueue.Config{})}
	k := newKeeper(source, Config{Dir: t.TempDir()}, slog.New(slog.DiscardHandler))
	require.NoError(t, k.bringUpToDate(t.Context()))
	return k
}

func namesIn(t *testing.T, dir string) (names []string) {
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func TestABackupThatFailsLeavesNothing(t *testing.T) {
	t.Parallel()
	k := newTestKeeper(t)

	k.dir.freeSpace = func(string) uint64 { return diskReserve }
	require.ErrorContains(t, k.take(t.Context(), 1), "would leave less than 128 MiB")
	assert.Empty(t, namesIn(t, k.dir.path))

	// This is called before each write, so here it plays a disk that keeps other bytes than it is given.
	k.dir.freeSpace = func(dir string) uint64 {
		assert.NoError(t, os.WriteFile(filepath.Join(dir, namesIn(t, dir)[0]), make([]byte, 1000), 0o600))
		return 1 << 40
	}
	require.ErrorContains(t, k.take(t.Context(), 1), "does not read back")
	assert.Empty(t, namesIn(t, k.dir.path))
}

type hangingDisk struct{ entered, released chan struct{} }

func (d hangingDisk) Write([]byte) (int, error) {
	close(d.entered)
	<-d.released
	return 0, io.ErrClosedPipe
}

func TestADiskThatHangsDoesNotKeepACoordinatorFromStopping(t *testing.T) {
	t.Parallel()
	k := newTestKeeper(t)
	ctx, stop := context.WithCancel(t.Context())
	k.stop = stop
	disk := hangingDisk{entered: make(chan struct{}), released: make(chan struct{})}
	go func() {
		defer close(k.stopped)
		_, err := k.write(ctx, disk)
		assert.Error(t, err)
	}()
	<-disk.entered
	k.Close()
	assert.ErrorIs(t, k.useStore(ctx, func() error { return nil }), context.Canceled)
	close(disk.released)
	<-k.stopped
}

func TestADiskThatOthersHaveFilledCostsNoSmallBackups(t *testing.T) {
	t.Parallel()
	k := newTestKeeper(t)
	for day := range DefaultDays {
		f := file{taken: noon.AddDate(0, 0, day), series: k.dir.series, number: uint64(1 + day)}
		require.NoError(t, os.WriteFile(k.dir.pathOf(f), make([]byte, 10<<10), 0o600))
	}
	k.dir.freeSpace = func(string) uint64 { return 0 }
	_, err := k.tidy()
	require.NoError(t, err)
	assert.Len(t, namesIn(t, k.dir.path), DefaultDays)
}

func TestOnlyThisStoresOwnFilesAreDeleted(t *testing.T) {
	t.Parallel()
	k := newTestKeeper(t)
	longAgo := time.Now().Add(-time.Hour)
	create := func(name string, modified time.Time) string {
		path := filepath.Join(k.dir.path, name)
		require.NoError(t, os.WriteFile(path, nil, 0o600))
		require.NoError(t, os.Chtimes(path, modified, modified))
		return name
	}
	ours := func(number uint64) file { return file{taken: noon, series: k.dir.series, number: number} }
	var kept []string
	for number := uint64(1); number <= 30; number++ {
		name := create(ours(number).name(), longAgo)
		if number == 1 || number > 30-keepNewest {
			kept = append(kept, name)
		}
		otherStores := file{taken: noon, series: "0123abcd", number: number}
		kept = append(kept, create(otherStores.name(), longAgo), create(name+".gz", longAgo), create(strings.Replace(name, "-0000", "-00000", 1), longAgo))
	}
	link := ours(0).name()
	require.NoError(t, os.Symlink(kept[0], filepath.Join(k.dir.path, link)))
	create(k.dir.stagingPrefix()+"CRASHED", longAgo)
	kept = append(kept, link, create(k.dir.stagingPrefix()+"RUNNING", time.Now()))

	_, err := k.tidy()
	require.NoError(t, err)
	assert.ElementsMatch(t, kept, namesIn(t, k.dir.path))
}
