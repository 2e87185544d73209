package transition_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
)

func TestANodeOfAnotherRingOfTheSameNameIsRefused(t *testing.T) {
	err := fleetOf(t, 1, 1).state.CheckClaim("n0", lease.Claim{UID: "other", Storage: "n0"})
	require.ErrorIs(t, err, refusal.Conflict)
	require.ErrorContains(t, err, "point it at its own coordinator")
}

func TestALateReportTakesNothingBack(t *testing.T) {
	s := fleetOf(t, 1, 1).state
	stored := lease.Report{Ack: 2, Copied: 2}
	for _, late := range []lease.Report{{Ack: 1, Progress: 7}, {Ack: 2}, {}} {
		merged, matters := s.MergeReport("n0", stored, late)
		require.Equal(t, stored, merged)
		require.False(t, matters)
	}
	require.ErrorContains(t, s.CheckReport(lease.Report{Ack: 3}), "the ring is at 2")
}

func TestWhatIsUnservedIsCheckedAndStoredOnlyWhenItChanges(t *testing.T) {
	s := fleetOf(t, 1, 1).state
	report := func(change func(*lease.Unserved)) lease.Report {
		span := ring.PartitionSpan(1, 4)
		u := &lease.Unserved{Fraction: 0.25, Count: 1, Spans: ring.Spans{span}, Causes: []lease.UnservedCause{{Span: span, Error: "no disk"}}}
		change(u)
		return lease.Report{Ack: 2, Unserved: u}
	}
	stored := report(func(*lease.Unserved) {})
	require.NoError(t, s.CheckReport(stored))
	_, matters := s.MergeReport("n0", stored, report(func(*lease.Unserved) {}))
	require.False(t, matters)
	merged, matters := s.MergeReport("n0", stored, lease.Report{Ack: 2})
	require.True(t, matters)
	require.Nil(t, merged.Unserved)

	for want, change := range map[string]func(*lease.Unserved){
		"unserved.fraction":      func(u *lease.Unserved) { u.Fraction = 1.5 },
		"unserved.count":         func(u *lease.Unserved) { u.Count = 0 },
		"give only the first 32": func(u *lease.Unserved) { u.Spans = make(ring.Spans, 33) },
		"must be in order":       func(u *lease.Unserved) { u.Failing = ring.Spans{{First: 5, Last: 9}, {First: 9, Last: 10}} },
		"is after its last":      func(u *lease.Unserved) { u.Spans[0].Last = 0 },
		"printable":              func(u *lease.Unserved) { u.Causes[0].Error = "\x1b[2J" },
	} {
		err := s.CheckReport(report(change))
		require.ErrorIs(t, err, refusal.Invalid)
		require.ErrorContains(t, err, want)
	}
}
