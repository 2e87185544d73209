package transition_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
)

// previewed returns a batch that is tied to its plan.
func (w *world) previewed(batch string) change.Batch {
	b := w.batchOf(batch)
	plan, err := w.state.Plan(b)
	require.NoError(w.t, err)
	w.state.Conclude(&plan)
	b.TieTo(plan)
	return b
}

func (w *world) store(b change.Batch) (id uint64) {
	_, err := w.submit(b, "operator")
	require.NoError(w.t, err)
	w.wait(time.Second)
	return w.lastID
}

func TestPreviewedJoinsWaitForTheirNodesInAnyOrder(t *testing.T) {
	for _, members := range []int{0, 3} {
		w := newWorld(t, ring.Defaults())
		if members > 0 {
			w = fleetOf(t, members, 1)
		}
		first := w.store(w.previewed(`{"join": [{"id": "a", "addr": "a:1"}]}`))
		second := w.store(w.previewed(`{"join": [{"id": "b", "addr": "b:1"}]}`))
		for _, id := range []string{"b", "a"} {
			w.start(id, lease.Claim{Storage: id})
			w.finish()
		}
		assert.Equal(t, change.Done, w.ended[first].State, w.ended[first].Error)
		assert.Equal(t, change.Done, w.ended[second].State, w.ended[second].Error)
	}
}

func TestAWaitingChangeNeverCopiesMoreThanItsPlanAllows(t *testing.T) {
	w := fleetOf(t, 4, 1)
	join := w.store(w.previewed(`{"join": [{"id": "a", "addr": "a:1"}]}`))
	w.carryOut(w.batchOf(`{"leave": ["n0", "n1", "n2"]}`))
	w.start("a", lease.Claim{Storage: "a"})
	w.finish()
	assert.Contains(t, w.ended[join].Error, "would now copy 50.0% of all replicas, where its plan allowed 30.0%")
	assert.Zero(t, w.state.Ring.Share("a"))
}

func TestAWaitingChangeHasNoEffectThatItsPlanLacked(t *testing.T) {
	w := timedPair(t, ring.Balanced)
	w.carryOut(w.batchOf(`{"update": [{"id": "b", "up": false}]}`))
	w.carryOut(change.Pausing(true))
	leave := w.store(w.previewed(`{"leave": ["a"]}`))
	require.NotContains(t, w.ended, leave)
	// The removal of a node that is down goes on while the ring is paused.
	w.carryOut(w.batchOf(`{"leave": ["b"], "force": true}`))
	w.carryOut(change.Pausing(false))
	w.finish()
	assert.Contains(t, w.ended[leave].Error, "did not show (Leaves the ring with no members")
	assert.Equal(t, 1.0, w.state.Ring.Share("a"))
}

func TestAPlanThatNoLongerHoldsIsRefused(t *testing.T) {
	w := timedPair(t, ring.Balanced)
	leave := w.previewed(`{"leave": ["a"]}`)
	join := w.previewed(`{"join": [{"id": "c", "addr": "127.0.0.1:3"}]}`)
	w.carryOut(w.batchOf(`{"leave": ["b"]}`))
	_, err := w.submit(leave, "operator")
	require.ErrorContains(t, err, "did not show (Leaves the ring with no members")

	w.carryOut(w.batchOf(`{"join": [{"id": "c", "addr": "127.0.0.1:4"}]}`))
	_, err = w.submit(join, "operator")
	require.ErrorContains(t, err, "did not show (c addr 127.0.0.1:4 -> 127.0.0.1:3)")
}

func TestHeldUp(t *testing.T) {
	s := secondOfFourWaves(t, ring.Shared, ring.Transfer)
	heldUpAt := func(second float64, id uint64, wait change.Wait) *change.HeldUp {
		status := change.Status{Cause: change.Cause{ID: id}, State: change.Pending, Asked: waveBegan, WaitingOn: []change.Wait{wait}}
		if s.Runs(id) {
			status.State, status.Phase = change.Running, ring.Transfer
		}
		return s.WithProgress([]change.Status{status}, intoWave(second))[0].HeldUp
	}
	copying := change.Wait{Node: "b", Why: "node b has not finished copying"}
	assert.Nil(t, heldUpAt(19, 1, copying))
	assert.Equal(t, &change.HeldUp{Title: "Held up in transfer", Wait: copying, For: seconds(21)}, heldUpAt(21, 1, copying))
	assert.Equal(t, "Cannot start", heldUpAt(21, 2, change.Wait{Node: "c"}).Title)
	assert.Nil(t, heldUpAt(3600, 2, change.Wait{Behind: 1}), "it waits its turn")
	assert.Nil(t, heldUpAt(3600, 1, change.Wait{Until: intoWave(7200)}), "an overlap")

	s.Begun[0].WaveEnded, s.Begun[0].Since = intoWave(-3600), intoWave(-3610)
	assert.Nil(t, heldUpAt(1, 1, copying), "the first wave after a long pause")
	s.Begun[0].Stalls = 1
	assert.NotNil(t, heldUpAt(1, 1, copying), "another try at a wave that stalled")

	s.Leases = map[string]lease.Lease{"b": {Report: lease.Report{Ack: 9, Advanced: intoWave(3599).UnixMilli()}}}
	assert.Nil(t, heldUpAt(3600, 1, copying), "a long, healthy copy")
}
