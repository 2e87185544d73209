package transition_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/transition"
)

// worldWithManyRanges returns a ring of n0 to n3 in which each node has about
// 11,500 ranges, and keeps the only copy of them.
func worldWithManyRanges(t *testing.T) *world {
	settings := ring.Defaults()
	settings.Placement = ring.Tokens
	w := newWorld(t, settings)
	joins := weighing(4, 60)
	for _, m := range joins.Join {
		w.start(m.ID, lease.Claim{Storage: m.ID})
	}
	_, err := w.submit(joins, "operator")
	require.NoError(t, err)
	w.finish()
	return w
}

func TestAForcedRemovalOfManyRangesFitsInASmallRequest(t *testing.T) {
	w := worldWithManyRanges(t)
	w.stop("n0")
	w.finish()
	removal := change.Batch{Leave: []string{"n0"}, Force: true}
	plan, err := w.state.Plan(removal)
	require.NoError(t, err)
	require.Greater(t, len(plan.AtRisk), change.MaxListedLoss)

	removal.AcceptRiskOf(plan)
	request, err := json.Marshal(removal)
	require.NoError(t, err)
	require.Less(t, len(request), 200)

	// With another node in the batch, other ranges are at risk than the digest stands for.
	wider := removal
	wider.Leave = []string{"n0", "n1"}
	_, err = w.submit(wider, "operator")
	require.ErrorIs(t, err, refusal.Conflict)
	widerPlan, planErr := w.state.Plan(wider)
	require.NoError(t, planErr)
	require.EqualError(t, err, widerPlan.Refusal)

	admitted, err := w.submit(removal, "operator")
	require.NoError(t, err)
	require.Equal(t, change.SpansOf(plan.AtRisk), ring.Spans(admitted.Batch.AcceptLoss))
	w.finish()
	require.Equal(t, change.Done, w.ended[w.lastID].State)
}

func TestADigestNeedsForceAndNoList(t *testing.T) {
	unforced := change.Batch{Leave: []string{"a"}, AcceptDigest: "d"}
	require.ErrorContains(t, unforced.Validate(), "add force")
	both := change.Batch{Leave: []string{"a"}, Force: true, AcceptDigest: "d", AcceptLoss: ring.Spans{}}
	require.ErrorContains(t, both.Validate(), "only one of them")
}

func TestForcingAReplacementAgainAfterMoreNodesDied(t *testing.T) {
	w := newWorld(t, change.Settings{Partitions: 16, Replicas: 3}.Complete())
	joins := weighing(4, 1)
	for _, m := range joins.Join {
		w.start(m.ID, lease.Claim{Storage: m.ID})
	}
	_, err := w.submit(joins, "operator")
	require.NoError(t, err)
	w.finish()
	w.stop("n0")
	w.finish()
	replace := change.Batch{Replace: []change.Replacement{{Old: "n0", New: joining("new")}}, Force: true}
	_, err = w.submit(replace, "operator")
	require.NoError(t, err)
	w.stop("n1")
	w.finish()

	_, err = w.submit(replace, "operator")
	require.NoError(t, err)
	w.start("new", lease.Claim{Storage: "new"})
	w.finish()
	require.Equal(t, change.Aborted, w.ended[2].State)
	require.Equal(t, change.Done, w.ended[3].State)
}

// A forced change that the first version stored names no accepted spans.
func TestAForcedChangeStoredWithoutItsRiskGoesOn(t *testing.T) {
	w := newWorld(t, ring.Defaults())
	for _, id := range []string{"a", "b"} {
		w.start(id, lease.Claim{Storage: id})
		_, err := w.submit(change.Batch{Join: []change.Member{{ID: id, Fields: change.Fields{Addr: id + ":1"}}}}, "operator")
		require.NoError(t, err)
	}
	w.finish()
	w.stop("b")
	var stored transition.Change
	require.NoError(t, json.Unmarshal([]byte(`{"id": "3", "batch": {"leave": ["b"], "force": true}}`), &stored))
	w.edit(func(s *transition.State) { s.Open = append(s.Open, stored) })
	w.finish()
	require.Equal(t, change.Done, w.ended[3].State)
}

func TestAcceptingNoLossSurvivesStorage(t *testing.T) {
	data, err := json.Marshal(change.Batch{Force: true, AcceptLoss: change.SpansOf(nil)})
	require.NoError(t, err)
	var read change.Batch
	require.NoError(t, json.Unmarshal(data, &read))
	require.NotNil(t, read.AcceptLoss)
}
