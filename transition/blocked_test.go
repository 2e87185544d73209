package transition_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
)

// tickWithBlocked has every node answer. The blocked ones say so whenever a range moves to them.
func (c *churn) tickWithBlocked(blocked ...string) {
	for _, id := range slices.Sorted(maps.Keys(c.state.Leases)) {
		receives := func(rg ring.Range) bool { return slices.Contains(rg.Next, id) }
		if slices.Contains(blocked, id) && slices.ContainsFunc(c.state.Index.Moving(), receives) {
			c.report(id, lease.Report{Blocked: c.state.Ring.Epoch()})
		} else {
			c.obey(id)
		}
	}
	c.wait(churnTick)
}

// requireFailover gives the failover of n0 a time in which to end.
func (c *churn) requireFailover(within time.Duration, blocked ...string) {
	for limit := c.clock.Now.Add(within); c.state.Ring.Share("n0") > 0; c.tickWithBlocked(blocked...) {
		require.True(c.t, c.clock.Now.Before(limit), "n0 still has ranges")
	}
}

func TestAFailoverPassesOverBlockedHeirsEvenIfMostAre(t *testing.T) {
	c := newChurn(t, 4, 60)
	c.stop("n0")
	c.requireFailover(churnTTL, "n1", "n2")
}

func TestAFailoverToABlockedHeirMakesWayForANodeThatJoins(t *testing.T) {
	c := newChurn(t, 2, 60)
	c.stop("n0")
	for range 3 * time.Second / churnTick {
		c.tickWithBlocked("n1")
	}
	c.start("n2", lease.Claim{Stateless: true})
	c.askToJoin(&worker{id: "n2"})
	c.requireFailover(4*churnTTL, "n1")
}

func TestAFailoverGivesNothingToANodeThatIsLeftOut(t *testing.T) {
	c := newChurn(t, 5, 60)
	_, err := c.submit(change.Batch{Update: []change.Member{{ID: "n1", Fields: change.Fields{Weight: new(2.0)}}}}, "operator")
	require.NoError(t, err)
	c.wait(time.Second)
	c.report("n1", lease.Report{Blocked: c.state.Ring.Epoch()})
	c.wait(time.Second)
	require.Len(t, c.state.LeftOut, 1)

	c.stop("n0")
	c.finish()
	require.Zero(t, c.state.Ring.Share("n0"))
}

func TestAFailoverDoesNotWaitForThePauseOfItsOnlyHeir(t *testing.T) {
	c := newChurn(t, 2, 60)
	c.stop("n0")
	undone := c.countUndoneWaves()
	for range 5 {
		c.wait(churnTTL / 5)
		c.report("n1", lease.Report{Blocked: c.state.Ring.Epoch()})
	}
	c.wait(churnTick)
	require.Equal(t, 1, *undone, "the heir is left out once, and then waited for")
	require.Equal(t, ring.Announce, c.state.Ring.Phase())
	require.Len(t, c.state.LeftOut, 1, "its pause is not over")

	c.finish()
	require.Equal(t, 1.0, c.state.Ring.Share("n1"))
}
