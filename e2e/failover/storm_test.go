//go:build unix

package failover_test

import (
	"cmp"
	"math/rand/v2"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ringtest"
)

func TestAWorkerThatKeepsCrashingCausesFewMoves(t *testing.T) {
	t.Parallel()
	f := newFleet(t, leaseForTest(), "a", "b", "flapper")
	var failovers atomic.Int64
	config := f.clientConfig()
	wasMember := true
	config.Observe = func(r *ring.Ring) {
		_, isMember := r.Node("flapper")
		if wasMember && !isMember {
			failovers.Add(1)
		}
		wasMember = isMember
	}
	ringtest.Dial(t, config)
	auditor := f.audit(max(f.ttl/5, 500*time.Millisecond))

	// It lives for up to three leases, which is sometimes long enough to come back at first.
	random := rand.New(rand.NewPCG(*seed, 0))
	crashes := 0
	for end := time.Now().Add(cmp.Or(*duration, 5*time.Second)); time.Now().Before(end) || failovers.Load() == 0; crashes++ {
		f.workers["flapper"].Kill()
		time.Sleep(time.Duration(random.Float64() * float64(f.ttl)))
		f.start("flapper")
		time.Sleep(time.Duration(random.Float64() * 3 * float64(f.ttl)))
	}
	f.workers["flapper"].Kill()
	f.untilOwners("a", "b")
	auditor.finish()

	// A lease is seen for less than five times its ttl, and the waits are of 2, 4, 8 and so on.
	t.Logf("%d crashes caused %d failovers and %d returns", crashes, failovers.Load(), failovers.Load()-1)
	require.LessOrEqual(t, failovers.Load(), int64(3))
}

type workerState int

const (
	running workerState = iota
	paused
	stopped
)

func TestAFleetLooksAfterItselfUnderRandomFaults(t *testing.T) {
	t.Parallel()
	workers := 6
	if *duration != 0 {
		workers = 50
	}
	ids := ringtest.IDs(workers)
	f := newFleet(t, leaseForTest(), ids...)
	auditor := f.audit(max(f.ttl/5, 500*time.Millisecond))

	random := rand.New(rand.NewPCG(*seed, 0))
	states := map[string]workerState{}
	var kills, pauses, closes, starts int
	// mend ends a worker's fault. A new process may overlap one that is still closing.
	mend := func(id string) {
		if states[id] == paused {
			f.workers[id].Signal(syscall.SIGCONT)
		} else {
			f.start(id)
			starts++
		}
		states[id] = running
	}
	mendAt := map[string]time.Time{}
	for end := time.Now().Add(cmp.Or(*duration, 5*time.Second)); time.Now().Before(end) || auditor.handovers.Load() == 0; {
		time.Sleep(time.Duration(random.Float64() * float64(f.ttl) / 2))
		for _, id := range ids {
			if states[id] != running && time.Now().After(mendAt[id]) {
				mend(id)
			}
		}
		id := ids[random.IntN(len(ids))]
		if states[id] != running {
			continue
		}
		mendAt[id] = time.Now().Add(time.Duration(random.Float64() * 3 * float64(f.ttl)))
		states[id] = stopped
		switch random.IntN(3) {
		case 0:
			f.workers[id].Kill()
			kills++
		case 1:
			f.workers[id].Signal(syscall.SIGTERM)
			closes++
		default:
			f.workers[id].Signal(syscall.SIGSTOP)
			states[id] = paused
			pauses++
		}
	}
	// The workers that are stopped or paused by now stay so, but for one.
	if states[ids[0]] != running {
		mend(ids[0])
	}
	auditor.finish()
	t.Logf("%d kills, %d pauses, %d closes and %d starts; %d members at the end", kills, pauses, closes, starts, f.client.Ring().NumNodes())
}
