package sim

import (
	"flag"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"
)

var longRun = flag.Uint64("long", 0, "run this many schedules on all cores, and report every one that fails")

// TestLongRun plays the same schedules as TestSchedules, and goes on after one has failed.
// With -v it prints each failure as it is found.
func TestLongRun(t *testing.T) {
	if *longRun == 0 {
		t.Skip("give -long and the number of schedules")
	}
	defer debug.SetGCPercent(debug.SetGCPercent(800))
	var started, ended, failed atomic.Uint64
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for n := started.Add(1); n <= *longRun; n = started.Add(1) {
				seed := *firstSeed + n - 1
				_, broken := simulate(seed, nil)
				if broken != "" {
					failed.Add(1)
					t.Errorf("seed %d: %s", seed, broken)
				}
				count := ended.Add(1)
				if count%10_000 == 0 || count == *longRun {
					t.Logf("%d schedules, of which %d failed", count, failed.Load())
				}
			}
		})
	}
	workers.Wait()
	if t.Failed() {
		t.Log("replay one: go test ./client/internal/sim -run 'Schedules$' -v -seed SEED")
	}
}
