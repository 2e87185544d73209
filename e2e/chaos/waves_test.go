//go:build linux

package chaos_test

import (
	"context"
	"flag"
	"fmt"
	"math"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

// These tests follow long moves of real data. By default a move lasts a few seconds, and
// max_moving cuts it into as many waves as one of a minute has. Times are checked only with -move.

var (
	moveTime = flag.Duration("move", 0, "how long a join copies for, such as 1m; the limits on times are then checked too")
	moveRate = flag.Int64("move-rate", 1_000_000, "the copy_rate of those joins, in bytes a second")
)

const (
	quickMove  = 3 * time.Second
	quickWaves = 16
)

// move is a ring of three nodes with data, and the means to watch a fourth join it.
type move struct {
	*fleet
	keys int
	// waves counts the cutovers, and moved adds up the fraction of the hash space in them.
	waves atomic.Int64
	moved atomic.Pointer[float64]
	// counter is the client that counts those, if any does.
	counter *client.Client
}

func newMove(t *testing.T, replicas int) *move {
	t.Parallel()
	m := &move{fleet: newFleet(t, kvProgram, defaultTTL, change.Settings{Replicas: replicas, Partitions: 512})}
	m.run(change.Batch{Join: m.startNew(3)})
	joinersShare := float64(replicas) / 4
	pacing := change.Pacing{CopyRate: new(ring.Rate(*moveRate))}
	lasts := *moveTime
	if lasts == 0 {
		lasts = quickMove
		pacing.MaxMoving = new(joinersShare / quickWaves)
	}
	m.keys = m.fill(int(lasts.Seconds() * float64(*moveRate) / joinersShare))
	m.setPace(pacing)
	m.moved.Store(new(0.0))
	var last ring.Phase
	m.counter = m.dial(func(r *ring.Ring) {
		if r.Phase() == ring.Cutover && last != ring.Cutover {
			moved := *m.moved.Load()
			for rg := range r.All() {
				if rg.Moving {
					moved += rg.Fraction()
				}
			}
			m.moved.Store(&moved)
			m.waves.Add(1)
		}
		last = r.Phase()
	})
	return m
}

func (m *move) ask(batch change.Batch) change.Status {
	status, err := m.admin.Submit(ringtest.Context(m.t), name, batch, 0)
	require.NoError(m.t, err)
	return status
}

// follow returns a change's status once it has ended, or is as wanted.
func (m *move) follow(status change.Status, wanted func(change.Status) bool) change.Status {
	m.t.Helper()
	ctx, cancel := context.WithTimeout(m.t.Context(), 2*ringtest.Patience+4**moveTime)
	defer cancel()
	for !status.State.Ended() && !wanted(status) {
		next, err := m.admin.Change(ctx, name, status.ID, 20*time.Millisecond)
		require.NoError(m.t, err, "%s, at %+v, waiting on %v", status.Summary, status.Progress, status.WaitingOn)
		status = next
	}
	return status
}

func (m *move) untilFraction(status change.Status, done float64) change.Status {
	m.t.Helper()
	status = m.follow(status, func(s change.Status) bool { return s.Progress != nil && s.Progress.Done >= done })
	require.False(m.t, status.State.Ended(), "the change ended before %v of it was seen to be done: %s", done, status.Error)
	return status
}

func (m *move) finish(status change.Status, want change.State) change.Status {
	m.t.Helper()
	status = m.follow(status, func(change.Status) bool { return false })
	require.Equal(m.t, want, status.State, status.Error)
	require.NoError(m.t, m.client.WaitFor(ringtest.Context(m.t), status.Epoch))
	if m.counter != nil {
		require.NoError(m.t, m.counter.WaitFor(ringtest.Context(m.t), status.Epoch))
	}
	return status
}

// received is what the process of the joiner, n4, has read, by the kernel's count. Its store's file is mapped, not read.
func (m *move) received() (bytes float64) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", m.nodes["n4"].PID()))
	if err != nil {
		m.t.Skip("the kernel does not count what a process reads:", err)
	}
	_, err = fmt.Sscanf(string(text), "rchar: %g", &bytes)
	require.NoError(m.t, err)
	return bytes
}

func TestAJoinerServesEarlyAndKeepsToTheRate(t *testing.T) {
	m := newMove(t, 1)
	batch := change.Batch{Join: m.startNew(1)}
	plan, err := m.admin.Plan(ringtest.Context(t), name, batch)
	require.NoError(t, err)
	serving := make(chan *ring.Ring, 1)
	m.dial(func(r *ring.Ring) {
		if len(serving) == 0 && r.Phase() == ring.Stable && r.Share("n4") > 0 {
			serving <- r
		}
	})
	before := m.received()
	half := m.untilFraction(m.ask(batch), 0.5)
	halfAt := time.Now()
	status := m.finish(half, change.Done)

	first := <-serving
	took, servedAfter := status.Ended.Sub(status.Asked), first.Time().Sub(status.Asked)
	bytes := m.received() - before
	rate := bytes / took.Seconds()
	t.Logf("%d waves in %s, serving after %s; %.0f bytes at %.3f of copy_rate; moved %.4f of the plan", m.waves.Load(), took, servedAfter, bytes, rate/float64(*moveRate), *m.moved.Load()/plan.Moved)
	t.Logf("half way it said %+v, with %s left in fact", *half.Progress, status.Ended.Sub(halfAt))
	assert.Less(t, first.Share("n4"), plan.Moved/5)
	assert.InEpsilon(t, plan.Moved, *m.moved.Load(), 0.01)
	assert.Positive(t, half.Progress.Bytes)
	if *moveTime != 0 {
		assert.Less(t, servedAfter, took/5)
		// One transition at copy_rate would take bytes/copy_rate, so this also bounds what waves cost.
		assert.InEpsilon(t, *moveRate, rate, 0.05)
		assert.InEpsilon(t, status.Ended.Sub(halfAt), time.Duration(half.Progress.Left), 0.25)
	}
	m.requireFilled(m.keys)
}

func TestAKilledJoinerCopiesLittleAgain(t *testing.T) {
	m := newMove(t, 1)
	status := m.untilFraction(m.ask(change.Batch{Join: m.startNew(1)}), 0.7)
	// The worst time is just before a wave ends, so wait for one to begin and to be nearly done.
	waves := m.waves.Load()
	status = m.follow(status, func(change.Status) bool { return m.waves.Load() > waves })
	oneWave := 1 / float64(quickWaves)
	target := m.received() + 0.9*oneWave*float64(status.Progress.Bytes)/status.Progress.Done
	status = m.follow(status, func(change.Status) bool { return m.received() >= target })
	require.False(t, status.State.Ended())
	bytes := m.received()
	m.nodes["n4"].Kill()
	m.start("n4")
	m.finish(status, change.Done)
	bytes += m.received()

	var needed float64
	for i := range m.keys {
		if owner, _ := m.client.Owner(filledKey(i)); owner.ID == "n4" {
			needed += filledCopySize
		}
	}
	t.Logf("it received %.3f times what it needs, with all that the coordinator sent it", bytes/needed)
	assert.Greater(t, bytes, needed)
	assert.Less(t, bytes, 1.2*needed)
	m.requireFilled(m.keys)
}

func TestARepairGoesBeforeAVeryLongJoin(t *testing.T) {
	m := newMove(t, 3)
	m.setPace(change.Pacing{CopyRate: new(ring.Rate(0))})
	m.run(change.Batch{Join: m.startNew(1)})
	m.setPace(change.Pacing{CopyRate: new(ring.MinCopyRate)})
	join := m.follow(m.ask(change.Batch{Join: m.startNew(1)}), func(s change.Status) bool { return s.Progress != nil && s.Progress.Bytes > 0 })
	m.nodes["n1"].Kill()
	m.untilDown("n1")

	removal := m.follow(m.ask(change.Batch{Leave: []string{"n1"}}), func(s change.Status) bool { return s.Phase == ring.Transfer })
	startedAfter := time.Since(removal.Asked)
	t.Logf("the repair was copying %s after it was asked for", startedAfter)
	if *moveTime != 0 {
		assert.Less(t, startedAfter, 2*time.Second)
	}
	m.setPace(change.Pacing{CopyRate: new(ring.Rate(0))})
	removal = m.finish(removal, change.Done)
	join = m.finish(join, change.Done)
	assert.Less(t, removal.Epoch, join.Epoch)
	m.requireFilled(m.keys)
}

func TestAnAbortAfterSeveralWavesRestoresTheOwners(t *testing.T) {
	m := newMove(t, 1)
	before := m.client.Ring()
	w := m.traffic(m.client, "traffic-", 0)
	status := m.untilFraction(m.ask(change.Batch{Join: m.startNew(1)}), 0.4)
	t.Logf("aborting after %d waves", m.waves.Load())
	require.Greater(t, m.waves.Load(), int64(2))
	_, err := m.admin.Abort(ringtest.Context(t), name, status.ID)
	require.NoError(t, err)
	m.finish(status, change.Aborted)

	after := m.client.Ring()
	require.Equal(t, 3, after.NumNodes())
	for rg := range after.All() {
		for old := range before.Within(rg.Span) {
			require.Equal(t, old.Owners, rg.Owners)
		}
	}
	m.nodes["n4"].Kill()
	stats := m.audit(w)
	assert.Zero(t, stats.Failed, stats.Failure)
	m.requireFilled(m.keys)
}

func TestAPausedJoinOutlastsPhaseTimeout(t *testing.T) {
	m := newMove(t, 1)
	status := m.untilFraction(m.ask(change.Batch{Join: m.startNew(1)}), 0.1)
	_, err := m.admin.Pause(ringtest.Context(t), name)
	require.NoError(t, err)
	status = m.follow(status, func(s change.Status) bool { return s.Phase == "" })
	require.Contains(t, fmt.Sprint(status.WaitingOn), "paused")
	share := func() float64 {
		r, err := m.admin.Snapshot(ringtest.Context(t), name, admin.When{})
		require.NoError(t, err)
		return r.Share("n4")
	}
	whenPaused := share()
	m.run(change.Batch{Settings: &change.Tuning{PhaseTimeout: new(ring.Duration(time.Second))}})
	status = m.follow(status, func(s change.Status) bool { return s.Progress.Idle > 0 })
	require.Equal(t, change.Running, status.State, status.Error)
	assert.Equal(t, whenPaused, share())
	assert.Zero(t, status.Progress.Rate)

	unpause := change.Pacing{Paused: new(false), CopyRate: new(ring.Rate(0))}
	m.run(change.Batch{Settings: &change.Tuning{PhaseTimeout: new(ring.Defaults().PhaseTimeout), Pacing: unpause}})
	m.finish(status, change.Done)
	m.requireFilled(m.keys)
}

func TestMaxMovingWarmsATimedRingStepByStep(t *testing.T) {
	t.Parallel()
	settings := ringtest.Timed(50 * time.Millisecond)
	f := newFleet(t, "", defaultTTL, settings)
	f.run(ringtest.Join("a", "b", "c"))
	f.setPace(change.Pacing{MaxMoving: new(0.05)})
	shares := make(chan float64, 100)
	f.dial(func(r *ring.Ring) {
		if r.Phase() == ring.Stable && r.Share("d") > 0 {
			shares <- r.Share("d")
		}
	})
	f.run(ringtest.Join("d"))
	for last := 0.0; last < f.client.Ring().Share("d"); {
		share := <-shares
		require.LessOrEqual(t, share-last, 0.05+1e-9)
		last = share
	}
	assert.InDelta(t, 0.25, f.client.Ring().Share("d"), 0.001)
}

// BenchmarkLatencyDuringAMove times one caller's reads and writes at rest, while a fourth
// node joins as fast as it can, and while it does so at -move-rate. Give it -benchtime 1x and -move.
func BenchmarkLatencyDuringAMove(b *testing.B) {
	m := &move{fleet: newFleet(b, kvProgram, defaultTTL, change.Settings{Partitions: 1024})}
	m.run(change.Batch{Join: m.startNew(3)})
	m.fill(int(4 * max(*moveTime, quickMove).Seconds() * float64(*moveRate)))
	store := m.store(m.client)
	measure := func(what string, during func()) {
		ctx, stop := context.WithCancel(b.Context())
		done := make(chan []time.Duration)
		go func() {
			var times []time.Duration
			for i := 0; ctx.Err() == nil; i++ {
				began := time.Now()
				_, _, err := store.Get(b.Context(), filledKey(i%100))
				assert.NoError(b, err)
				assert.NoError(b, store.Put(b.Context(), fmt.Sprint("timed-", i), []byte("value")))
				times = append(times, time.Since(began))
			}
			done <- times
		}()
		began := time.Now()
		during()
		stop()
		times := slices.Sorted(slices.Values(<-done))
		at := func(quantile float64) time.Duration { return times[int(math.Ceil(quantile*float64(len(times))))-1] }
		b.Logf("%s, for %s: a read and a write take %s at the median, %s at p99, and at most %s", what, time.Since(began), at(0.5), at(0.99), at(1))
	}
	for b.Loop() {
		measure("at rest", func() { time.Sleep(quickMove) })
		for _, limit := range []ring.Rate{ring.Rate(*moveRate), 0} {
			m.setPace(change.Pacing{CopyRate: &limit})
			join := change.Batch{Join: m.startNew(1)}
			measure("with copy_rate "+limit.String(), func() { m.finish(m.ask(join), change.Done) })
			m.setPace(change.Pacing{CopyRate: new(ring.Rate(0))})
			m.finish(m.ask(change.Batch{Leave: join.Nodes()}), change.Done)
		}
	}
}
