package transition_test

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/transition"
)

func (w *world) standing(id string) lease.Standing {
	standing, _ := w.state.Standing(id, w.state.Leases[id].Claim)
	return standing
}

func (w *world) remembers(id string) bool {
	return slices.ContainsFunc(w.state.Departed, func(d transition.Departure) bool { return d.ID == id })
}

func (w *world) crash(id string) {
	w.stop(id)
	w.finish()
}

func TestStatelessNodesAreForgottenAfterADayUnlessTheyRun(t *testing.T) {
	w := ringOfSize(t, 4, ring.Exclusive, ring.Balanced)
	w.crash("n1")
	_, err := w.submit(change.Batch{Leave: []string{"n2"}}, "operator")
	require.NoError(t, err)
	w.finish()
	w.wait(25 * time.Hour)
	w.crash("n3")
	require.False(t, w.remembers("n1"))
	require.Equal(t, lease.Left, w.standing("n2"))
	require.True(t, w.remembers("n3"))
}

func TestStatelessNodesNeverPushOutTheRecordOfADisk(t *testing.T) {
	w := ringOfSize(t, 2, ring.Exclusive, ring.Balanced)
	w.edit(func(s *transition.State) {
		s.Departed = []transition.Departure{{ID: "old", Storage: "disk", Removed: true}}
		for i := range ring.MaxNodes - 1 {
			s.Departed = append(s.Departed, transition.Departure{ID: fmt.Sprint("pod", i), Stateless: true, Time: w.clock.Now})
		}
	})
	w.crash("n1")
	require.Len(t, w.state.Departed, 1001)
	require.True(t, w.remembers("n1"))
	w.start("old", lease.Claim{Storage: "disk"})
	require.Equal(t, lease.Left, w.standing("old"))
}

func TestTheWaitDoublesUpToALimitAndIsForgiven(t *testing.T) {
	w := ringOfSize(t, 2, ring.Exclusive, ring.Balanced)
	crashAndTimeTheWait := func() (seconds int) {
		w.crash("n1")
		w.start("n1", lease.Claim{Stateless: true})
		for w.rest(0); w.standing("n1") == lease.Waiting; seconds++ {
			w.tick(1)
		}
		w.tick(3)
		w.finish()
		require.Equal(t, lease.Member, w.standing("n1"))
		return seconds
	}
	for _, want := range []int{10, 20, 40, 80, 160, 320, 640, 640} {
		require.Equal(t, want, crashAndTimeTheWait())
	}
	w.wait(time.Hour)
	require.Equal(t, 10, crashAndTimeTheWait())
}

func TestTheNodeRoleMayHandOverAllButOneAtOnce(t *testing.T) {
	w := ringOfSize(t, 6, ring.Exclusive, ring.Balanced)
	handOver := func(id string) error {
		return w.askAsNode(fmt.Sprintf(`{"leave": [%q], "stopping": %q}`, id, strconv.FormatInt(w.state.Leases[id].ID, 10)))
	}
	for _, id := range []string{"n1", "n2", "n3", "n4", "n5"} {
		require.NoError(t, handOver(id))
	}
	require.ErrorContains(t, handOver("n6"), "never removes the last")
	w.finish()
	require.Equal(t, 1, w.state.Ring.NumNodes())
}

func TestANodesOwnRejoinKeepsTheWeightThatAnOperatorSet(t *testing.T) {
	w := ringOfSize(t, 2, ring.Exclusive, ring.Balanced)
	_, err := w.submit(w.batchOf(`{"update": [{"id": "n1", "weight": 3}]}`), "operator")
	require.NoError(t, err)
	w.finish()
	w.crash("n1")
	w.start("n1", lease.Claim{Stateless: true})
	w.wait(10 * time.Second)
	require.NoError(t, w.askAsNode(`{"join": [{"id": "n1", "addr": "elsewhere:80", "weight": 1}]}`))
	w.finish()
	n, _ := w.state.Ring.Node("n1")
	require.Equal(t, 3.0, n.Weight)
	require.Equal(t, "elsewhere:80", n.Addr)
}

func TestANodeRejoinsWithoutItsTokensIfAnotherHasThemNow(t *testing.T) {
	for _, asker := range []string{"the node", "the leader"} {
		t.Run(asker, func(t *testing.T) {
			w := ringOfSize(t, 2, ring.Exclusive, ring.Tokens)
			giveTokens := func(id string) {
				w.carryOut(change.Batch{Update: []change.Member{{ID: id, Fields: change.Fields{Tokens: []ring.Token{7}}}}})
			}
			giveTokens("n1")
			w.crash("n1")
			giveTokens("n2")
			w.start("n1", lease.Claim{Stateless: true})
			w.wait(10 * time.Second)
			if asker == "the node" {
				require.NoError(t, w.askAsNode(`{"join": [{"id": "n1", "addr": "elsewhere:80"}]}`))
			} else {
				w.tick(3)
			}
			w.finish()
			require.Equal(t, lease.Member, w.standing("n1"))
			require.Positive(t, w.state.Ring.Share("n1"))
		})
	}
}

func TestALateReplacementDoesWithoutTokensThatAnOpenChangeTakes(t *testing.T) {
	w := ringOfSize(t, 3, ring.Exclusive, ring.Tokens)
	w.carryOut(w.batchOf(`{"update": [{"id": "n1", "tokens": ["7"]}]}`))
	w.crash("n1")
	w.askAsOperator(`{"join": [{"id": "y", "addr": "y:1", "tokens": ["7"]}]}`)
	w.start("x", lease.Claim{Stateless: true})
	w.carryOut(w.batchOf(`{"replace": [{"old": "n1", "new": {"id": "x", "addr": "x:1"}}]}`))
	require.Positive(t, w.state.Ring.Share("x"))
}
