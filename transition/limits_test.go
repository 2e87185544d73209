package transition_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/transition"
)

func TestAHundredJoinsShareTransitionsEvenIfEachIsOverAtOnce(t *testing.T) {
	w := fleetOf(t, 3, 1)
	transitions := 0
	w.patience = 0
	w.committed = func(step *transition.Step) {
		if step.Ring != nil && step.Entry.Began == step.Ring.Epoch() {
			transitions++
		}
	}
	for i := range 100 {
		id := fmt.Sprint("new", i)
		w.start(id, lease.Claim{Storage: id})
		_, err := w.submit(change.Batch{Join: []change.Member{joining(id)}}, "operator")
		require.NoError(t, err)
		w.finish()
		w.wait(10 * time.Millisecond)
	}
	w.wait(time.Second)
	w.finish()
	require.Equal(t, 103, w.state.Ring.NumNodes())
	require.Equal(t, 2, transitions, "the first goes alone, and the rest together")
}

// fill makes the most changes pending that a ring allows.
func (w *world) fill(batch func(i int) change.Batch) {
	w.edit(func(s *transition.State) {
		for i := range transition.MaxOpen {
			w.lastID++
			s.Open = append(s.Open, transition.Change{Cause: change.Cause{ID: w.lastID}, Batch: batch(i)})
		}
	})
}

func TestAFullQueueAnswersRepeatsAndHasRoomForOperators(t *testing.T) {
	w := fleetOf(t, 2, 1)
	join := func(i int) change.Batch { return change.Batch{Join: []change.Member{joining(fmt.Sprint("new", i))}} }
	node, operator := transition.Asker{Name: "fleet", Node: true}, transition.Asker{Name: "operator"}
	w.fill(join)
	require.ErrorIs(t, w.state.CheckRoom(join(-1), node), refusal.Limit)
	require.NoError(t, w.state.CheckRoom(join(-1), operator))
	verdict, err := w.submit(join(0), "operator")
	require.NoError(t, err)
	require.Equal(t, w.state.Open[0].ID, verdict.UnderWay)

	w.fill(join)
	require.ErrorIs(t, w.state.CheckRoom(join(-1), operator), refusal.Limit)
	require.NoError(t, w.state.CheckRoom(change.Batch{Leave: []string{"n0"}, Force: true}, operator))
	require.NoError(t, w.state.CheckRoom(change.Batch{Rebalance: true}, transition.Asker{Name: transition.Coordinator}))
}

func TestWhatNodesLeaveOpenIsLimitedInSize(t *testing.T) {
	w := fleetOf(t, 2, 1)
	update := change.Batch{Update: []change.Member{{ID: "n0", Fields: change.Fields{Tokens: make([]ring.Token, 600_000)}}}}
	node := transition.Asker{Name: "fleet", Node: true}
	require.NoError(t, w.state.CheckRoom(update, node))
	w.edit(func(s *transition.State) { s.Open = []transition.Change{{Batch: update, ByNode: true}} })
	require.ErrorContains(t, w.state.CheckRoom(update, node), "1200000 tokens")
	require.NoError(t, w.state.CheckRoom(update, transition.Asker{Name: "operator"}))
}

// BenchmarkLimits has the most nodes, a fifth of them down, each with a leave pending.
func BenchmarkLimits(b *testing.B) {
	for _, replicas := range []int{1, 3} {
		w := fleetOf(b, ring.MaxNodes, replicas)
		w.edit(func(s *transition.State) {
			for i := range transition.MaxOpen {
				delete(s.Leases, fmt.Sprint("n", i))
			}
		})
		w.rest(0)
		w.fill(func(i int) change.Batch { return change.Batch{Leave: []string{fmt.Sprint("n", i)}} })
		w.rest(time.Second)
		run := func(name string, do func()) {
			b.Run(fmt.Sprint(name, "/replicas=", replicas), func(b *testing.B) {
				for b.Loop() {
					do()
				}
			})
		}
		run("Next", func() { w.rest(0) })
		run("Statuses", func() { w.statuses() })
		run("Unsettled", func() { w.state.Unsettled() })
		run("Admit", func() { _, _ = w.state.Admit(change.Batch{Leave: []string{"n9999"}}) })
	}
}
