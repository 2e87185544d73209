package transition_test

import (
	"fmt"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/transition"
)

const day = 24 * time.Hour

// setWallClock returns what time.Now would give at the same instant, had the wall
// clock been set forward by d. Package time offers no way to make such a value.
func setWallClock(t *testing.T, now time.Time, d time.Duration) time.Time {
	set := now.Add(d)
	monotonic := &(*[2]int64)(unsafe.Pointer(&set))[1]
	*monotonic -= int64(d)
	require.Zero(t, set.Sub(now), "the layout of time.Time has changed")
	require.Equal(t, d, set.UTC().Sub(now.UTC()))
	return set
}

// tick lets whole seconds pass on a clock that may have been set.
func (w *world) tick(seconds int) {
	for range seconds {
		w.clock.Now = w.clock.Now.Add(time.Second)
		w.rest(0)
	}
}

// joinOnARealClock returns a ring on which the join of b has just begun.
func joinOnARealClock(t *testing.T, handoff ring.Handoff, wrongBy time.Duration) *world {
	w := newWorld(t, change.Settings{Handoff: handoff, Partitions: 4}.Complete())
	w.clock = transition.Clock{Now: setWallClock(t, time.Now(), wrongBy), UninterruptedSince: time.Now().Add(-time.Hour)}
	for _, id := range []string{"a", "b"} {
		if handoff != ring.Timed {
			w.start(id, lease.Claim{Storage: id})
		}
		_, err := w.submit(change.Batch{Join: []change.Member{{ID: id, Fields: change.Fields{Addr: id + ":80"}}}}, "operator")
		require.NoError(t, err)
		w.tick(1)
	}
	return w
}

func eachClockError(t *testing.T, test func(t *testing.T, wrongBy time.Duration)) {
	for _, wrongBy := range []time.Duration{day, -day, 20 * time.Second, -20 * time.Second} {
		t.Run(fmt.Sprint(wrongBy), func(t *testing.T) { test(t, wrongBy) })
	}
}

// requireOverlapLasts lets a timed ring's phase run out, and checks what its status says meanwhile.
func (w *world) requireOverlapLasts(phase ring.Phase, seconds int) {
	w.t.Helper()
	w.rest(0)
	end := w.clock.Now.Add(time.Duration(seconds) * time.Second).UTC()
	require.WithinDuration(w.t, end, w.state.WaitingOn()[0].Until, 0)
	w.tick(seconds - 1)
	require.Equal(w.t, phase, w.state.Ring.Phase())
	w.tick(1)
	require.NotEqual(w.t, phase, w.state.Ring.Phase())
	require.True(w.t, w.state.Ring.Time().Equal(end), "the epoch has the time %s, not %s", w.state.Ring.Time(), end)
}

func TestSettingTheClockDoesNotAlterAnOverlap(t *testing.T) {
	eachClockError(t, func(t *testing.T, wrongBy time.Duration) {
		w := joinOnARealClock(t, ring.Timed, wrongBy)
		var took change.Took
		w.committed = func(step *transition.Step) { took = step.Entry.Took }
		w.tick(10)
		w.clock.Now = setWallClock(t, w.clock.Now, -wrongBy)
		w.requireOverlapLasts(ring.Transfer, 20)
		w.requireOverlapLasts(ring.Cutover, 30)
		require.Equal(t, change.Took{Transfer: ring.Duration(30 * time.Second), Cutover: ring.Duration(30 * time.Second)}, took)
	})
}

func TestLeaderWithAnotherClockCountsOneWholeOverlap(t *testing.T) {
	eachClockError(t, func(t *testing.T, wrongBy time.Duration) {
		w := joinOnARealClock(t, ring.Timed, wrongBy)
		w.tick(10)
		w.machine = transition.Machine{}
		w.clock.Now = setWallClock(t, w.clock.Now, -wrongBy)
		w.requireOverlapLasts(ring.Transfer, 30)
		w.requireOverlapLasts(ring.Cutover, 30)
	})
}

// Clients may not have heard of a phase whose leader was paused or cut off from etcd.
func TestAnOutageDoesNotCountTowardAnOverlap(t *testing.T) {
	w := joinOnARealClock(t, ring.Timed, 0)
	w.clock.Now = w.clock.Now.Add(time.Minute)
	w.clock.UninterruptedSince = w.clock.Now
	w.requireOverlapLasts(ring.Transfer, 30)
	w.requireOverlapLasts(ring.Cutover, 30)
}

func TestSettingTheClockDoesNotAlterAPhaseTimeout(t *testing.T) {
	eachClockError(t, func(t *testing.T, wrongBy time.Duration) {
		w := joinOnARealClock(t, ring.Shared, wrongBy)
		var took change.Took
		w.committed = func(step *transition.Step) { took = step.Entry.Took }
		timeout := w.state.Ring.Settings().PhaseTimeout
		w.clock.Now = setWallClock(t, w.clock.Now, -wrongBy)
		w.tick(int(time.Duration(timeout)/time.Second) - 1)
		require.Equal(t, ring.Announce, w.state.Ring.Phase())
		w.tick(1)
		require.Equal(t, ring.Stable, w.state.Ring.Phase())
		require.Equal(t, timeout, took.Announce)
	})
}

func TestSettingTheClockDoesNotAlterAnEviction(t *testing.T) {
	eachClockError(t, func(t *testing.T, wrongBy time.Duration) {
		w := newWorld(t, change.Settings{Partitions: 4, Replicas: 2, Tuning: change.Tuning{EvictAfter: new(ring.Duration(time.Minute))}}.Complete())
		w.clock = transition.Clock{Now: time.Now(), UninterruptedSince: time.Now().Add(-time.Hour)}
		var join change.Batch
		for _, id := range []string{"a", "b", "c"} {
			w.start(id, lease.Claim{Storage: id})
			join.Join = append(join.Join, change.Member{ID: id, Fields: change.Fields{Addr: id + ":80"}})
		}
		_, err := w.submit(join, "operator")
		require.NoError(t, err)
		w.tick(1)
		w.stop("c")
		w.rest(0)
		w.clock.Now = setWallClock(t, w.clock.Now, wrongBy)
		w.tick(59)
		require.Empty(t, w.state.Open)
		w.tick(1)
		require.Len(t, w.state.Open, 1)
	})
}
