package transition_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/internal/refusal"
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
