package transition_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
)

// workers is an exclusive ring whose nodes report the spans that fail on them.
type workers struct {
	*world
	// failsOn returns what a node cannot acquire.
	failsOn func(id string) ring.Spans
}

func newWorkers(t *testing.T, placement ring.Placement, count int, claim lease.Claim) *workers {
	settings := ring.Defaults()
	settings.Handoff, settings.Placement, settings.Partitions, settings.VNodes = ring.Exclusive, placement, 60, 4
	w := &workers{world: newWorld(t, settings), failsOn: func(string) ring.Spans { return nil }}
	for i := range count {
		w.start(fmt.Sprint("n", i), claim)
	}
	w.ask(weighing(count, 1))
	return w
}

var statelessClaim = lease.Claim{Stateless: true}

func (w *workers) ask(b change.Batch) {
	_, err := w.submit(b, "operator")
	require.NoError(w.t, err)
	id := w.lastID
	w.runFor(10 * time.Second)
	require.Equal(w.t, change.Done, w.ended[id].State)
}

func (w *workers) runFor(d time.Duration) {
	for until := w.clock.Now.Add(d); w.clock.Now.Before(until); {
		for _, id := range slices.Sorted(maps.Keys(w.state.Leases)) {
			w.report(id, w.reportOf(id))
		}
		w.wait(min(d/20, time.Second))
	}
}

func (w *workers) reportOf(id string) lease.Report {
	report := lease.Report{Ack: w.state.Ring.Epoch(), Copied: w.state.Ring.Epoch()}
	failing := w.failsOn(id).Without(w.owned(id).Complement())
	if len(failing) > 0 {
		report.Unserved = &lease.Unserved{
			Fraction: failing.Fraction(), Count: 1, Spans: failing, Failing: failing[:min(len(failing), lease.MaxFailingSpans)],
			Causes: []lease.UnservedCause{{Span: failing[0], Error: "broken"}},
		}
	}
	return report
}

func (w *workers) owned(id string) (spans ring.Spans) {
	for rg := range w.state.Ring.All() {
		if slices.Contains(rg.Owners, id) {
			spans = spans.Add(rg.Span)
		}
	}
	return spans
}

func (w *workers) ownerOf(span ring.Span) string { return w.state.Ring.RangeOf(span.First).Owners[0] }

// ownersSince lists the owners that a span has had from an epoch on.
func (w *workers) ownersSince(epoch uint64, span ring.Span) (ids []string) {
	for ; epoch <= w.state.Ring.Epoch(); epoch++ {
		ids = append(ids, w.epochs[epoch].RangeOf(span.First).Owners...)
	}
	return slices.Compact(ids)
}

func (w *workers) failOn(spans ring.Spans, ids ...string) {
	w.failsOn = func(id string) ring.Spans {
		if len(ids) == 0 || slices.Contains(ids, id) {
			return spans
		}
		return nil
	}
}

// someUnit returns a partition, or a range of a ring without partitions.
func (w *workers) someUnit() ring.Span {
	span, err := w.state.Ring.SpanOfPartition(7)
	if err != nil {
		return w.state.Ring.Ranges()[2].Span
	}
	return span
}

func TestAFailingPartitionMovesAloneAndIsNotHandedBack(t *testing.T) {
	for _, placement := range []ring.Placement{ring.Balanced, ring.Tokens} {
		t.Run(string(placement), func(t *testing.T) {
			w := newWorkers(t, placement, 3, statelessClaim)
			before, span := w.state.Ring, w.someUnit()
			first := w.ownerOf(span)
			w.failOn(ring.Spans{span}, first)
			w.runFor(10 * time.Second)
			second := w.ownerOf(span)
			moves, _ := ring.Diff(before.Ranges(), w.state.Ring.Ranges())
			require.Equal(t, []ring.Move{{Span: span, From: []string{first}, To: []string{second}}}, moves)
			require.Equal(t, "relocate failing partitions", w.ended[w.lastID].Summary)

			w.ask(change.Batch{Rebalance: true})
			w.ask(change.Batch{Update: []change.Member{{ID: first, Fields: change.Fields{Weight: new(100.0)}}}})
			w.ask(change.Batch{Leave: []string{second}})
			require.NotContains(t, w.ownersSince(before.Epoch(), span)[1:], first)

			// With no other node left, any owner is better than none.
			w.ask(change.Batch{Leave: []string{w.ownerOf(span)}})
			require.Equal(t, first, w.ownerOf(span))
		})
	}
}

func TestAPartitionThatFailsEverywhereIsMovedThreeTimes(t *testing.T) {
	for nodes, wantOwners := range map[int]int{1: 1, 2: 2, 3: 3, 10: 4} {
		w := newWorkers(t, ring.Balanced, nodes, statelessClaim)
		since, span := w.state.Ring.Epoch(), w.someUnit()
		w.failOn(ring.Spans{span})
		w.runFor(time.Minute)
		owners := w.ownersSince(since, span)
		require.Len(t, owners, wantOwners)
		require.Len(t, slices.Compact(slices.Sorted(slices.Values(owners))), wantOwners, "no node gets it twice")

		epoch := w.state.Ring.Epoch()
		w.machine = newWorld(t, ring.Defaults()).machine // another leader
		w.runFor(time.Hour)
		require.Equal(t, epoch, w.state.Ring.Epoch())

		w.failOn(nil)
		w.runFor(time.Minute)
		require.Empty(t, w.state.Failures)
	}
}

func TestThePartitionsOfABrokenNodeAreSharedAmongTheOthers(t *testing.T) {
	w := newWorkers(t, ring.Balanced, 4, statelessClaim)
	w.failOn(ring.Spans{ring.Everything}, "n1")
	w.runFor(time.Minute)
	partitions, err := w.state.Ring.PartitionsByNode()
	require.NoError(t, err)
	for id, want := range map[string]int{"n0": 20, "n1": 0, "n2": 20, "n3": 20} {
		require.Len(t, partitions[id], want, id)
	}

	w.failOn(nil)
	w.runFor(20 * time.Minute)
	w.ask(change.Batch{Rebalance: true})
	require.InDelta(t, 0.25, w.state.Ring.Share("n1"), 1e-9)
}

func TestAPartitionIsNotRelocatedToACordonedNodeOrAwayFromItsData(t *testing.T) {
	w := newWorkers(t, ring.Balanced, 2, statelessClaim)
	span := w.owned("n0")[0]
	w.ask(change.Batch{Cordoning: change.Cordoning{Cordon: []string{"n1"}}})
	w.failOn(ring.Spans{span}, "n0")
	asked := w.lastID
	w.runFor(time.Minute)
	require.Equal(t, asked, w.lastID)

	w = newWorkers(t, ring.Balanced, 2, lease.Claim{Storage: "disk"})
	w.failOn(w.owned("n0"), "n0")
	asked = w.lastID
	w.runFor(time.Minute)
	require.Equal(t, asked, w.lastID)
	require.Empty(t, w.state.Failures)
}

func TestAReportCannotMoveWhatItsNodeDoesNotOwnOrSplitAPartition(t *testing.T) {
	w := newWorkers(t, ring.Balanced, 2, statelessClaim)
	before, span := w.state.Ring, w.someUnit()
	owner := w.ownerOf(span)
	other := map[string]string{"n0": "n1", "n1": "n0"}[owner]
	report := w.reportOf(other)
	report.Unserved = &lease.Unserved{Failing: ring.Spans{span}}
	w.report(other, report)
	w.wait(time.Minute)
	require.Empty(t, w.state.Failures)

	w.failOn(ring.Spans{{First: span.First + 5, Last: span.First + 9}}, owner)
	w.runFor(time.Minute)
	moves, _ := ring.Diff(before.Ranges(), w.state.Ring.Ranges())
	require.Equal(t, []ring.Move{{Span: span, From: []string{owner}, To: []string{other}}}, moves)
}

func TestABrokenNodeGetsItsShareBackOnlyOnceItIsRestarted(t *testing.T) {
	for restarts, wantShare := range map[bool]float64{false: 0, true: 0.25} {
		w := newWorkers(t, ring.Balanced, 4, statelessClaim)
		w.failOn(ring.Spans{ring.Everything}, "n1")
		w.runFor(time.Minute)
		w.failOn(nil)
		if restarts {
			w.start("n1", statelessClaim)
		}
		w.runFor(20 * time.Minute)
		require.InDelta(t, wantShare, w.state.Ring.Share("n1"), 1e-9)
	}
}
