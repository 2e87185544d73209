package transition_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/transition"
)

// TestPlansAreKept plans random batches amid random histories. Submitting must
// answer as the plan said, and the plan's effects must be exactly the difference
// between the ring before and after.
func TestPlansAreKept(t *testing.T) {
	seen := map[string]int{}
	for seed := range uint64(*histories) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			seen["history"]++
			h := newHistory(t, seed)
			for range 50 {
				h.event()
				h.rest(h.patience)
				h.planAndSubmit(h.variedBatch(), seen)
			}
		})
	}
	if seen["history"] >= 120 {
		for _, what := range []string{
			"refused", "under way", "nothing to do", "after a transition", "join", "leave", "replace", "empty",
			"update addr", "update zone", "update weight", "update up", "update tokens", "setting replicas", "setting lease_ttl",
		} {
			require.Positive(t, seen[what], "no plan had: %s", what)
		}
	}
}

// variedBatch is batch, at times with settings, if_epoch or tokens.
func (h *history) variedBatch() change.Batch {
	b := h.batch()
	switch h.IntN(12) {
	case 0:
		b.Settings = &change.Tuning{LeaseTTL: new(h.state.Ring.Settings().LeaseTTL + 1e9)}
	case 1:
		b.IfEpoch = h.state.Ring.Epoch()
	case 2:
		b.Update = append(b.Update, change.Member{ID: h.anyNode(), Fields: change.Fields{Tokens: []ring.Token{ring.Token(h.Uint64())}}})
	}
	return b
}

func (h *history) planAndSubmit(b change.Batch, seen map[string]int) {
	spelled, err := h.spell(b)
	if err != nil {
		return
	}
	before := h.state
	plan, planErr := before.Plan(spelled)
	if planErr == nil && !b.Force && h.lastID%2 == 0 { // a plan is within its own bounds
		before.Conclude(&plan)
		b.TieTo(plan)
	}
	verdict, err := h.submit(b, "operator")
	switch {
	case planErr != nil:
		require.EqualError(h.t, err, planErr.Error())
	case plan.Refusal != "":
		seen["refused"]++
		require.EqualError(h.t, err, plan.Refusal)
	case plan.UnderWay != 0:
		seen["under way"]++
		require.Equal(h.t, plan.UnderWay, verdict.UnderWay)
	case verdict.Batch.Empty():
		seen["nothing to do"]++
		require.NoError(h.t, err)
		require.True(h.t, plan.NothingToDo && len(plan.Effects) == 0, "%+v", plan)
	default:
		require.NoError(h.t, err)
		h.runAndCompare(before, plan, seen)
	}
}

// runAndCompare runs the newest change, and compares what it did with its plan.
func (h *history) runAndCompare(planned *transition.State, plan change.Plan, seen map[string]int) {
	id := h.lastID
	alone := true       // no other change has shared its epochs
	var from *ring.Ring // the epoch that it started from
	previous := planned.Ring
	h.committed = func(step *transition.Step) {
		if step.Ring == nil {
			return
		}
		if slices.ContainsFunc(step.Entry.Changes, func(c change.Cause) bool { return c.ID == id }) {
			if from == nil {
				from = previous
			}
			alone = alone && len(step.Entry.Changes) == 1
		} else if from != nil {
			alone = false
		}
		previous = step.Ring
	}
	h.rest(h.patience)
	h.finish()
	h.committed = func(*transition.Step) {}
	// What others did in the same epochs, or asked for after the plan, is not in it.
	status := h.ended[id]
	if len(planned.Open) == 0 && h.lastID == id {
		require.NotContains(h.t, status.Error, "the ring has changed", "%+v", plan)
	}
	if status.State != change.Done || !alone || h.lastID != id {
		return
	}
	if from == nil {
		require.Empty(h.t, plan.Effects, "%s made no epoch", plan.Summary)
		return
	}
	require.False(h.t, plan.NothingToDo, plan.Summary)
	after := h.epochs[status.Epoch]
	facts := factsOf(from)
	for _, effect := range plan.Effects {
		applyEffect(h.t, facts, effect)
		seen[strings.TrimSpace(string(effect.Kind)+" "+effect.Field)]++
	}
	require.Equal(h.t, factsOf(after), facts, "%s: %+v", plan.Summary, plan)
	emptied := slices.ContainsFunc(plan.Effects, func(e change.Effect) bool { return e.Kind == change.Empties })
	require.Equal(h.t, from.NumNodes() > 0 && after.NumNodes() == 0, emptied)
	if planned.Active != nil {
		seen["after a transition"]++
	}
	for _, share := range plan.Nodes {
		require.InDelta(h.t, from.Share(share.ID), share.Before, 1e-9, "%s: %+v", plan.Summary, plan)
		require.InDelta(h.t, after.Share(share.ID), share.After, 1e-9, "%s: %+v", plan.Summary, plan)
	}
}

// fact names a node's field, or with no node a setting.
type fact struct{ node, field string }

// factsOf spells a ring's members and settings as effects do. The settings come
// from their JSON, so that one which plans leave out is noticed.
func factsOf(r *ring.Ring) map[fact]string {
	facts := map[fact]string{}
	var settings map[string]json.RawMessage
	data, _ := json.Marshal(r.Settings())
	_ = json.Unmarshal(data, &settings)
	for name, value := range settings {
		facts[fact{"", name}] = strings.Trim(string(value), `"`)
	}
	for _, n := range r.Nodes() {
		addFacts(facts, n)
	}
	return facts
}

// addFacts adds a node to facts that have the ring's settings already.
func addFacts(facts map[fact]string, n ring.Node) {
	facts[fact{n.ID, "addr"}] = n.Addr
	facts[fact{n.ID, "zone"}] = n.Zone
	facts[fact{n.ID, "weight"}] = fmt.Sprint(n.Weight)
	facts[fact{n.ID, "tokens"}] = strings.ReplaceAll(strings.Trim(fmt.Sprint(n.Tokens), "[]"), " ", ",")
	if facts[fact{"", "handoff"}] == string(ring.Timed) {
		facts[fact{n.ID, "up"}] = fmt.Sprint(n.Up)
	}
}

func applyEffect(t testing.TB, facts map[fact]string, e change.Effect) {
	_, member := facts[fact{e.Node, "addr"}]
	switch e.Kind {
	case change.Joins:
		require.False(t, member, "%+v", e)
		addFacts(facts, ring.Node{ID: e.Node, Addr: e.To, Weight: 1, Up: true})
	case change.Leaves, change.Replaced:
		require.True(t, member, "%+v", e)
		maps.DeleteFunc(facts, func(f fact, _ string) bool { return f.node == e.Node })
	case change.Updates, change.Sets:
		require.Equal(t, facts[fact{e.Node, e.Field}], e.From, "%+v", e)
		require.NotEqual(t, e.From, e.To, "%+v", e)
		facts[fact{e.Node, e.Field}] = e.To
	}
}

func TestAPlanSaysWhenNoWriteWouldSucceed(t *testing.T) {
	const note = "every write will fail until more nodes join or replicas is lowered"
	s := fleetOf(t, 3, 3).state
	twoStay, err := s.Plan(change.Batch{Leave: []string{"n0"}, Force: true})
	require.NoError(t, err)
	require.NotContains(t, twoStay.Notes, note)
	oneStays, err := s.Plan(change.Batch{Leave: []string{"n0", "n1"}, Force: true})
	require.NoError(t, err)
	require.Contains(t, oneStays.Notes, note)
}
