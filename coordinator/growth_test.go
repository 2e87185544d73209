package coordinator_test

import (
	"errors"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/coordinator"
	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringtest"
)

var growth = flag.Int("growth", 0, "make this many `epochs`, 100000 or more, which takes minutes")

func TestGrowthLevelsOff(t *testing.T) {
	const perRound = 10_000
	rounds := *growth / perRound
	if rounds < 10 {
		t.Skip("needs -growth 100000")
	}
	config := ringstore.Config{DataDir: t.TempDir()}
	var used, logs, memory []int64
	var epoch uint64
	var peak int64
	c, store := startWithoutHTTP(t, config, coordinator.Config{})
	run := func(batch change.Batch) {
		status, err := c.Submit(t.Context(), "a", batch, operator, ringtest.Patience)
		for errors.Is(err, refusal.Unavailable) || (err == nil && !status.State.Ended()) { // on a machine that is busy
			status, err = c.Submit(t.Context(), "a", batch, operator, ringtest.Patience)
		}
		require.NoError(t, err)
		require.Equal(t, change.Done, status.State)
		now, _ := store.Usage()
		epoch = status.Epoch
		peak = max(peak, now)
	}
	_, _, err := c.PutRing(t.Context(), "a", ringtest.Timed(0), "test")
	require.NoError(t, err)
	run(ringtest.Join(ringtest.IDs(50)...))
	for round := range rounds {
		// Mostly a node that flaps, and now and then a join and a leave.
		for i := 1; epoch < uint64((round+1)*perRound); i++ {
			run(change.Batch{Update: []change.Member{{ID: "n1", Fields: change.Fields{Up: new(i%2 == 0)}}}})
			if i%100 == 0 {
				run(ringtest.Join("extra"))
				run(change.Batch{Leave: []string{"extra"}})
			}
		}
		_, err = c.RingAt(t.Context(), "a", coordinator.When{Epoch: max(epoch, coordinator.KeepEpochs) - coordinator.KeepEpochs + 1})
		require.NoError(t, err)
		if round > 0 {
			_, err = c.RingAt(t.Context(), "a", coordinator.When{Epoch: 1})
			require.ErrorIs(t, err, refusal.Gone)
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		file := sizeOf(t, filepath.Join(config.DataDir, "etcd/member/snap"))
		used = append(used, peak)
		logs = append(logs, sizeOf(t, config.DataDir)-file)
		memory = append(memory, int64(stats.HeapAlloc))
		peak = 0
		t.Logf("epoch %6d: database %3d MiB with at most %3d in use, log %3d MiB, heap %3d MiB, start %s",
			epoch, file>>20, used[round]>>20, logs[round]>>20, memory[round]>>20, bestStart(t, config.DataDir).Round(time.Millisecond))
		// The file grows 16 MiB at a time.
		require.Less(t, file, slices.Max(used)*11/10+16<<20, "free pages are not used again")
	}
	for name, sizes := range map[string][]int64{"database": used, "log": logs, "memory": memory} {
		require.Less(t, slices.Min(sizes[rounds-3:]), slices.Max(sizes[2:5])*5/4, name)
	}
}

func sizeOf(t *testing.T, dir string) (size int64) {
	require.NoError(t, filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil { // a file may be purged meanwhile
			size += info.Size()
		}
		return nil
	}))
	return size
}

// bestStart times copies of a data directory, so that its own process can run
// on and show any leak. A copy starts as after a crash.
func bestStart(t *testing.T, dir string) time.Duration {
	var times []time.Duration
	for len(times) < 2 {
		copied := t.TempDir()
		// The copy is whole only if etcd's own upkeep wrote nothing meanwhile.
		before := lastWritten(dir)
		err := os.CopyFS(copied, os.DirFS(dir))
		if err == nil && lastWritten(dir).Equal(before) {
			began := time.Now()
			store, err := ringstore.Open(t.Context(), ringstore.Config{DataDir: copied})
			require.NoError(t, err)
			times = append(times, time.Since(began))
			store.Close()
		}
		require.NoError(t, os.RemoveAll(copied))
	}
	return slices.Min(times)
}

func lastWritten(dir string) (last time.Time) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.ModTime().After(last) {
			last = info.ModTime()
		}
		return nil
	})
	return last
}
