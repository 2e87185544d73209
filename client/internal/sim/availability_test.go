package sim

import (
	"io"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/health"
	"github.com/ringward/ringward/transition/availability"
)

// settleTime is long enough for the lease of a dead node to end, and for the others
// to do all that an epoch asks of them.
const settleTime = 2*ttl + ttl/2

// availabilityStats count what the checks have seen.
type availabilityStats struct {
	served, unserved int
	// unservedIn counts the keys that were not served, by phase.
	unservedIn map[ring.Phase]int
	causes     map[health.Cause]int
	// stopped counts the stops of nodes that had ranges, and refused those that were not allowed.
	stopped, stoppedMidway, handedOver, refused int
}

// TestSchedulesOfAvailability goes on from the end of a schedule, with lasting faults.
func TestSchedulesOfAvailability(t *testing.T) {
	seen := &availabilityStats{unservedIn: map[ring.Phase]int{}, causes: map[health.Cause]int{}}
	check := func(seed uint64, trace io.Writer) {
		w, broken := simulate(seed, trace)
		if broken == "" {
			broken = violationIn(func() { w.playOutage(seen) })
		}
		if broken != "" {
			t.Fatalf("seed %d: %s\nreplay it: go test ./client/internal/sim -run SchedulesOfAvailability -v -seed %[1]d", seed, broken)
		}
	}
	if *replay != 0 {
		check(*replay, os.Stdout)
		return
	}
	count := *schedules / 4
	for n := range count {
		check(*firstSeed+n, nil)
	}
	t.Logf("%d schedules: %+v", count, *seen)
	if count < 700 {
		return
	}
	// Checks that see nothing would pass too.
	require.Greater(t, seen.served, int(count))
	for _, phase := range []ring.Phase{ring.Announce, ring.Transfer, ring.Cutover, ring.Stable} {
		require.Positive(t, seen.unservedIn[phase], phase)
	}
	for _, cause := range []health.Cause{health.Down, health.Wiped, health.Lagging, health.TooFewOwners, health.ChangingOwner, health.AcquireFails} {
		require.Positive(t, seen.causes[cause], cause)
	}
	require.Positive(t, min(seen.stopped, seen.stoppedMidway, seen.handedOver, seen.refused))
}

func violationIn(run func()) (broken string) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case violation:
			broken = string(cause)
		default:
			panic(cause)
		}
	}()
	run()
	return ""
}

// playOutage leaves a ring at rest in some phase with some nodes out of service. It
// compares the figure with what callers find, stops what may be stopped, and compares again.
func (w *world) playOutage(seen *availabilityStats) {
	w.runFor(5 * ttl) // the longest that one of the schedule's own faults lasts
	w.runUntilAtRest()
	w.log("OUTAGE")
	// A stateless node needs the leader to hand its ranges over.
	leaderGoesOn := w.chance(200) || w.stateless && w.chance(500)
	deaf := w.chance(150)
	if deaf && !leaderGoesOn {
		w.deafenOne()
	}
	if !leaderGoesOn {
		w.haltLeaderIn(pick(w, ring.Announce, ring.Transfer, ring.Cutover, ring.Stable))
	}
	for range pick(w, 0, 0, 1, 1, 2) {
		w.causeLastingFault(leaderGoesOn)
	}
	w.runFor(settleTime)
	before := w.compareWithCallers(seen)
	if w.stateless && !leaderGoesOn {
		return
	}

	stopped := w.stopWhatMayStop(seen)
	if len(stopped) == 0 {
		return
	}
	w.runFor(settleTime)
	after := w.compareWithCallers(seen)
	if lost := after.Without(before); len(lost) > 0 {
		w.fail("unsafe stop: %v could stop, and %.3f of the hash space has lost its service", stopped, lost.Fraction())
	}
}

// deafenOne keeps a node from hearing of any more epochs. It goes on renewing its lease.
func (w *world) deafenOne() {
	if len(w.processes) > 0 {
		p := pick(w, w.processes...)
		w.log("%s hears of no more epochs", p.addr)
		p.noEpochsUntil = w.now + time.Hour
	}
}

// haltLeaderIn makes a change, and stops the leader for good once that has reached a
// phase, or has had time to. Leases and reports go on.
func (w *world) haltLeaderIn(phase ring.Phase) {
	if phase != ring.Stable {
		w.makeChange()
	}
	giveUp := w.now + ttl
	for w.coordinator.deciding || w.ring().Phase() != phase && w.now < giveUp {
		w.runFor(ms)
	}
	w.log("the leader halts in %s", w.ring().Phase())
	w.coordinator.deciding = true
}

func (w *world) causeLastingFault(leaderGoesOn bool) {
	if len(w.processes) == 0 {
		return
	}
	p := pick(w, w.processes...)
	m := p.machine
	p.kill()
	// Other work fails along with Acquire, and a ring that is stable has none to do.
	mayFailToAcquire := w.exclusive() && w.ring().Phase() == ring.Stable && !leaderGoesOn
	switch {
	case mayFailToAcquire && w.chance(500):
		w.log("every Acquire fails")
		w.failedWork = 1000
		w.start(m)
	case !w.stateless && w.chance(300):
		w.log("%s loses its disk", p.addr)
		m.disk.destroyed = true
		m.disk = w.newDisk()
		w.start(m)
	}
}

func (w *world) facts() *availability.Facts {
	return availability.Gather(w.coordinator.state, w.ring().Epoch())
}

// compareWithCallers requires that the keys which count as unavailable are those that a
// caller cannot both read and write. It returns the unavailable spans.
func (w *world) compareWithCallers(seen *availabilityStats) ring.Spans {
	for range 10 {
		facts := w.facts()
		failed := w.tryEveryKey()
		if !facts.Equal(w.facts()) {
			continue // the ring has not settled
		}
		unavailable := facts.Unavailable()
		report := facts.Report()
		for _, k := range w.keys {
			if failed[k.index] != unavailable.Contains(k.hash) && (failed[k.index] || !w.skipsForwarding(k)) {
				w.fail("wrong availability: callers fail for key %s: %v, but the report says: %+v", k, failed[k.index], report)
			}
			seen.countKey(failed[k.index], w.ring().Phase())
		}
		if report.Unavailable != unavailable.Fraction() || report.Degraded < report.Unavailable {
			w.fail("wrong availability: %.3f is not served, but the report says: %+v", unavailable.Fraction(), report)
		}
		for _, problem := range report.Problems {
			seen.causes[problem.Cause]++
		}
		return unavailable
	}
	w.fail("stuck: the ring's availability does not settle")
	return nil
}

// skipsForwarding reports whether a key's owner could forward its writes, and does not. The
// coordinator cannot know that of a stateless node, and takes the key to need its next owner.
func (w *world) skipsForwarding(k *key) bool {
	return w.stateless && w.ring().RangeOf(k.hash).Moving && w.ring().Phase() != ring.Cutover
}

func (s *availabilityStats) countKey(failed bool, phase ring.Phase) {
	if failed {
		s.unserved++
		s.unservedIn[phase]++
	} else {
		s.served++
	}
}

// tryEveryKey reads and writes each key, and says by key whether either failed.
func (w *world) tryEveryKey() (failed [maxKeys]bool) {
	c := w.callers[0]
	c.ring = w.ring()
	running := 0
	for _, k := range w.keys {
		for _, op := range []guard.Op{guard.Read, guard.Write} {
			running++
			c.operate(k, op, func(err error) {
				running--
				failed[k.index] = failed[k.index] || err != nil
			})
		}
	}
	for running > 0 {
		w.runFor(20 * ms)
	}
	return failed
}

// stopWhatMayStop asks about a few sets of nodes, and closes the first that may stop.
func (w *world) stopWhatMayStop(seen *availabilityStats) []string {
	for range 3 {
		var ids []string
		var chosen []*process
		for _, p := range w.processes {
			if w.chance(400) {
				ids = append(ids, p.machine.id)
				chosen = append(chosen, p)
			}
		}
		hasRanges := func(id string) bool { return w.coordinator.state.Index.Count(id) > 0 }
		if !slices.ContainsFunc(ids, hasRanges) {
			continue
		}
		if !w.facts().Stoppable(ids).Stoppable {
			seen.refused++
			continue
		}
		seen.countStop(w)
		for _, p := range chosen {
			w.log("%s may stop, and is closed", p.addr)
			p.closeForGood()
		}
		return ids
	}
	return nil
}

func (s *availabilityStats) countStop(w *world) {
	s.stopped++
	if w.ring().Phase() != ring.Stable {
		s.stoppedMidway++
	}
	if w.stateless {
		s.handedOver++
	}
}

func (p *process) closeForGood() {
	var timeToHandOver time.Duration
	if p.stateless {
		p.handOver()
		timeToHandOver = ttl / 2
	}
	p.after(timeToHandOver, p, func() {
		p.core.Stop()
		p.step()
	})
}
