package transition_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/transition"
)

func TestARepairIsIncompleteIfARangeMovedAfterItsFirstOwnerPurged(t *testing.T) {
	w := fleetOf(t, 4, 3)
	beforeTheMove := w.state.Ring.Epoch()
	w.carryOut(change.Batch{Leave: []string{"n3"}})
	afterTheMove := w.state.Ring.Epoch()

	endOfRepair := func(purges bool, purgedAt uint64) change.Repair {
		w.edit(func(s *transition.State) {
			for id, l := range s.Leases {
				l.Claim.Repairs, l.Claim.Purges = true, purges
				l.Report.Repair = lease.RepairReport{ID: 1, Done: 1, Finished: true, PurgedAt: purgedAt}
				s.Leases[id] = l
			}
		})
		repair, ended := w.state.EndOfRepair(change.Repair{ID: 1, Epoch: afterTheMove, State: change.RepairRunning}, w.clock.Now)
		require.True(t, ended)
		return repair
	}

	missed := endOfRepair(true, beforeTheMove)
	require.Equal(t, change.RepairIncomplete, missed.State)
	require.Contains(t, missed.Nodes[0].Problem, "may have kept some deletes")
	require.Equal(t, change.RepairDone, endOfRepair(true, afterTheMove).State)
	require.Equal(t, change.RepairDone, endOfRepair(false, 0).State)
}

func TestARepairIsIncompleteIfAReplicaMovedMeanwhile(t *testing.T) {
	w := fleetOf(t, 4, 3)
	repair, err := w.state.AdmitRepair(change.Repair{}, nil, "operator", w.clock.Now)
	require.NoError(t, err)
	endOfRepair := func() change.Repair {
		w.edit(func(s *transition.State) {
			for id, l := range s.Leases {
				l.Claim.Repairs = true
				l.Report.Repair = lease.RepairReport{ID: repair.ID, Done: 1, Finished: true}
				s.Leases[id] = l
			}
		})
		ended, ok := w.state.EndOfRepair(repair, w.clock.Now)
		require.True(t, ok)
		return ended
	}
	require.Equal(t, change.RepairDone, endOfRepair().State)

	w.carryOut(change.Batch{Leave: []string{"n3"}})
	ended := endOfRepair()
	require.Equal(t, change.RepairIncomplete, ended.State)
	require.Contains(t, ended.Nodes[0].Problem, "a range that moved meanwhile")
}

func TestARepairOfANodeIsIncompleteIfItsRangesLeaveIt(t *testing.T) {
	for _, handoff := range []ring.Handoff{ring.Shared, ring.Exclusive} {
		for _, batch := range []string{`{"leave": ["n2"]}`, `{"drain": ["n2"]}`} {
			w := ringOfSize(t, 3, handoff, ring.Balanced)
			repair := change.Repair{ID: 1, Of: []string{"n2"}, Epoch: w.state.Ring.Epoch(), State: change.RepairRunning}
			w.carryOut(w.batchOf(batch))
			ended, ok := w.state.EndOfRepair(repair, w.clock.Now)
			require.True(t, ok)
			require.Equal(t, change.RepairIncomplete, ended.State, "%s, %s", handoff, batch)
			require.Contains(t, ended.Nodes[0].Problem, "a range that moved meanwhile")
		}
	}
}
