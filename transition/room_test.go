package transition_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ring/placement"
	"github.com/ringward/ringward/transition"
)

func TestJoinsOfNodesThatNeverStartKeepNoOperatorOut(t *testing.T) {
	mostReplicas := ring.Defaults()
	mostReplicas.Placement, mostReplicas.Replicas = ring.Tokens, ring.MaxReplicas
	for limit, c := range map[string]struct {
		settings ring.Settings
		filling  change.Batch
	}{
		"the limit is 10000": {ring.Defaults(), weighing(ring.MaxNodes, 1)},
		overTheLimit:         {mostReplicas, weighing((placement.MaxSize-1)/ring.MaxReplicas/mostReplicas.VNodes, 1)},
	} {
		w := newWorld(t, c.settings)
		fillAs := func(by transition.Asker) {
			w.lastID = 1
			w.edit(func(s *transition.State) {
				s.Open = []transition.Change{{Cause: change.Cause{ID: 1}, Batch: c.filling, ByNode: by.Node}}
			})
		}
		join := change.Batch{Join: []change.Member{joining("a"), joining("b")}}

		fillAs(transition.Asker{Name: "operator"})
		_, err := w.state.Admit(join)
		require.ErrorContains(t, err, limit, "another operator's joins count")

		fillAs(transition.Asker{Name: "fleet", Node: true})
		err = w.state.CheckRoom(join, transition.Asker{Name: "fleet", Node: true})
		require.ErrorIs(t, err, refusal.Invalid)
		require.ErrorContains(t, err, limit, "they count for a node")

		require.NoError(t, w.state.CheckRoom(join, transition.Asker{Name: "operator"}))
		w.start("a", lease.Claim{Storage: "a"})
		w.start("b", lease.Claim{Storage: "b"})
		plan, err := w.state.Plan(join)
		require.NoError(t, err)
		require.Empty(t, plan.Refusal)
		_, err = w.submit(join, "operator")
		require.NoError(t, err)
		w.wait(time.Second)
		require.Equal(t, 2, w.state.Ring.NumNodes())
	}
}
