package transition_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/transition"
)

// After any history, and with no node ever coming back, an operator gets a ring to
// rest by planning and forcing the removal of the nodes that are down. No timeout
// has to pass for that.
func TestForcingOutTheDeadAlwaysUnsticksARing(t *testing.T) {
	for seed := range uint64(*histories) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			h := newHistory(t, seed)
			for range 10 + h.IntN(50) {
				h.event()
				h.rest(h.patience)
			}
			for range 3 * len(fleet) {
				h.goOnAndMaybeStopANode()
				h.forceOutADownNode()
			}
			for range 3 * len(fleet) {
				h.abortJoinsOfAbsentNodes()
				h.forceOutADownNode()
				h.finish()
			}
			require.Nil(t, h.state.Active, "%v", h.state.WaitingOn())
			require.Empty(t, h.downMembers(), "%+v", h.statuses())
		})
	}
}

// goOnAndMaybeStopANode lets a transition go on a little, and may then stop a node.
func (h *history) goOnAndMaybeStopANode() {
	for _, id := range fleet {
		h.obey(id)
	}
	h.rest(h.patience)
	if h.IntN(6) == 0 {
		h.stop(h.anyNode())
		h.rest(h.patience)
	}
}

// abortJoinsOfAbsentNodes follows the advice in the status of such a join.
func (h *history) abortJoinsOfAbsentNodes() {
	for _, status := range h.statuses() {
		if slices.ContainsFunc(status.WaitingOn, func(w change.Wait) bool { return strings.HasSuffix(w.Why, "or abort the change") }) {
			h.abort(status.ID)
		}
	}
	h.rest(h.patience)
}

func (h *history) downMembers() []ring.Node {
	return slices.DeleteFunc(h.state.Ring.Nodes(), func(n ring.Node) bool { return n.Up })
}

// forceOutADownNode does as the command line does: it plans, and accepts what the plan has at risk.
func (h *history) forceOutADownNode() {
	down := h.downMembers()
	if len(down) == 0 {
		return
	}
	removal := change.Batch{Leave: []string{down[h.IntN(len(down))].ID}, Force: true}
	plan, err := h.state.Plan(removal)
	require.NoError(h.t, err)
	require.Empty(h.t, plan.Refusal)
	removal.AcceptRiskOf(plan)
	_, err = h.submit(removal, "operator")
	require.NoError(h.t, err)
	h.rest(h.patience)
}

func TestTheLastMembersAreForcedOutOneByOneWhenAllAreDown(t *testing.T) {
	w := fleetOf(t, 2, 1)
	w.stop("n0")
	w.stop("n1")
	w.finish()
	w.askAsOperator(`{"leave": ["n0"], "force": true}`)
	w.finish()
	require.Contains(t, w.statuses()[0].WaitingOn[0].Why, "node n1 is down")

	plan, err := w.state.Plan(change.Batch{Leave: []string{"n1"}, Force: true})
	require.NoError(t, err)
	require.Empty(t, plan.WaitingOn)
	require.Equal(t, change.Empties, plan.Effects[0].Kind)
	w.askAsOperator(`{"leave": ["n1"], "force": true}`)
	w.finish()
	require.Zero(t, w.state.Ring.NumNodes())
	require.Empty(t, w.state.Open)
}

// The ranges can go back to the old node only once it has been rebuilt.
func TestAWipedNodeIsRebuiltWhenItsReplacementIsTakenBack(t *testing.T) {
	c := newCopying(t, triple, 2*time.Minute, "a", "b", "c")
	before := c.state.Ring
	c.boot("e")
	replace := c.askFor(`{"replace": [{"old": "a", "new": {"id": "e", "addr": "e:1"}}]}`)
	c.runTo(replace, 0.4)
	c.stop("a")
	c.start("a", lease.Claim{Storage: "a new disk"})
	c.abort(replace)
	c.until(func() bool { return len(c.state.Open) == 0 })
	require.Equal(t, change.Aborted, c.ended[replace].State)
	moves, _ := ring.Diff(before.Ranges(), c.state.Ring.Ranges())
	require.Empty(t, moves)
	require.Empty(t, c.state.DownNodes())
}

func TestAWipedNodeIsRebuiltWhenItsEvictionHasNowhereToCopyTo(t *testing.T) {
	c := newCopying(t, `{"partitions": 256, "replicas": 2, "evict_after": "10s"}`, 2*time.Minute, "a", "b", "c")
	c.stop("b")
	c.until(func() bool { return len(c.state.Open) > 0 })
	eviction := c.state.Open[0].ID
	c.runTo(eviction, 0.3)
	c.stop("a")
	c.run(c.askFor(`{"leave": ["a"], "force": true}`))
	require.False(t, c.hasEnded(eviction)())

	c.start("b", lease.Claim{Storage: "a new disk"})
	c.pass(5 * time.Minute)
	require.Empty(t, c.state.DownNodes())
	require.Equal(t, 2, c.state.Ring.NumNodes())
}

// A node that is down again when its rebuild starts is not rebuilt, and still has the mark of the other change.
func TestARebuildDoesNotRemoveANodeThatIsHalfWayOut(t *testing.T) {
	c := newCopying(t, `{"partitions": 256, "replicas": 5}`, 2*time.Minute, "a", "b", "c", "d", "e", "f")
	leave := c.askFor(`{"leave": ["a"]}`)
	c.runTo(leave, 0.3)
	c.run(c.askFor(`{"settings": {"paused": true}}`))
	c.until(func() bool { return c.state.Active == nil })
	c.stop("a")
	c.start("b", lease.Claim{Storage: "a new disk"})

	// Both were running on new disks when this was asked for.
	c.lastID++
	rebuild := transition.Change{
		Cause: change.Cause{ID: c.lastID, By: transition.Coordinator},
		Batch: c.batchOf(`{"replace": [{"old": "a", "new": {"id": "a"}}, {"old": "b", "new": {"id": "b"}}]}`),
		Asked: c.clock.Now,
	}
	c.edit(func(s *transition.State) { s.Open = append(s.Open, rebuild) })
	c.run(rebuild.ID)
	require.Positive(t, c.share("a"))
}
