package sim

import (
	"flag"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var (
	schedules = flag.Uint64("schedules", 3000, "how many schedules to run")
	firstSeed = flag.Uint64("from", 1, "the first seed")
	replay    = flag.Uint64("seed", 0, "run only this schedule, and print what happens in it")
)

// simulate returns the guarantee that a schedule broke, if any.
func simulate(seed uint64, trace io.Writer) (w *world, broken string) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case violation:
			broken = string(cause)
		default:
			broken = fmt.Sprintf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	w = newWorld(seed, trace)
	w.play()
	return w, ""
}

func TestSchedules(t *testing.T) {
	if *replay != 0 {
		_, broken := simulate(*replay, os.Stdout)
		require.Empty(t, broken)
		return
	}
	defer debug.SetGCPercent(debug.SetGCPercent(800))
	var total stats
	for n := range *schedules {
		seed := *firstSeed + n
		w, broken := simulate(seed, nil)
		if broken != "" {
			t.Fatalf("seed %d: %s\nreplay it: go test ./client/internal/sim -run Schedules -v -seed %[1]d", seed, broken)
		}
		total.add(w.stats)
		if (n+1)%10_000 == 0 {
			t.Logf("%d schedules passed", n+1)
		}
	}
	t.Logf("%d schedules: %+v", *schedules, total)
	if n := int(*schedules); n >= 1000 {
		// A simulation in which nothing happens would pass too.
		require.Greater(t, total.moves, n)
		require.Greater(t, total.aborts, n/20)
		require.Greater(t, total.forced, n/20)
		require.Greater(t, total.acquired, n)
		require.Greater(t, total.revoked, n/4)
		require.Greater(t, total.stalled, n/20)
		require.Greater(t, total.workedAround, n/200)
		require.Greater(t, total.blocked, n/500)
		require.Greater(t, total.upkeep.failovers, n/20)
		require.Greater(t, total.upkeep.handovers, n/1000)
		require.Greater(t, total.upkeep.evictions, n/500)
		require.Greater(t, total.upkeep.returns, n/20)
		require.Greater(t, total.upkeep.keptOut, n/100)
		require.Greater(t, total.upkeep.cordons.drains, n/20)
		require.Greater(t, total.upkeep.cordons.uncordons, n/20)
		require.Greater(t, total.upkeep.cordons.spared, n/500)
		require.Greater(t, total.repair.merged, n/20)
		require.Greater(t, total.repair.spared, n/10)
		require.Greater(t, total.repair.orders, n/100)
		require.Greater(t, total.purge.removed, n/4)
		require.Greater(t, total.purge.refused, n/1000)
		require.Greater(t, total.waves.finished, n)
		require.Greater(t, total.waves.cut, n/200)
		require.Greater(t, total.waves.exactly, n/100)
		require.Greater(t, total.waves.interrupted, n/500)
		require.Greater(t, total.waves.overtaken, n/20)
		require.Greater(t, total.waves.leftOut, n/100)
		require.Greater(t, total.waves.held, n/1000)
		require.Greater(t, total.waves.pauses, n/50)
		require.Greater(t, total.unacquired, n/200)
		require.Greater(t, total.relocated, n/1000)
		require.Greater(t, total.writes, 5*n)
		require.Less(t, total.exempt, n*2/3)
	}
}

func (s *stats) add(other stats) {
	s.epochs += other.epochs
	s.moves += other.moves
	s.aborts += other.aborts
	s.forced += other.forced
	s.reads += other.reads
	s.writes += other.writes
	s.acquired += other.acquired
	s.exempt += other.exempt
	s.revoked += other.revoked
	s.stalled += other.stalled
	s.blocked += other.blocked
	s.unacquired += other.unacquired
	s.relocated += other.relocated
	s.upkeep.add(other.upkeep)
	s.repair.add(other.repair)
	s.purge.add(other.purge)
	s.waves.add(other.waves)
	s.workedAround += other.workedAround
}

func TestASeedReplaysExactly(t *testing.T) {
	for seed := range uint64(100) {
		var first, second strings.Builder
		traced, _ := simulate(seed, &first)
		simulate(seed, &second)
		require.Equal(t, first.String(), second.String(), "seed %d", seed)
		silent, _ := simulate(seed, nil)
		require.Equal(t, traced.events, silent.events, "seed %d", seed)
	}
}
