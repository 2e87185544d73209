package transition_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/transition"
)

const overTheLimit = "the limit for ranges times replicas is 1048576"

func TestRangesTimesReplicasIsLimitedBeforeAnythingIsPlaced(t *testing.T) {
	for name, c := range map[string]struct {
		placement            ring.Placement
		partitions, replicas int
		batch                change.Batch
	}{
		"a join":           {placement: ring.Tokens, partitions: 1, replicas: 16, batch: weighing(32, 126)},
		"raising replicas": {placement: ring.Balanced, partitions: 1 << 19, replicas: 2, batch: change.Batch{Replicas: 3}},
		"a layout": {placement: ring.Balanced, partitions: 1 << 19, replicas: 2, batch: change.Batch{
			Join: weighing(3, 1).Join, Replicas: 3, Layout: []change.Assignment{{Span: ring.Everything, Owners: []string{"n0", "n1", "n2"}}},
		}},
	} {
		settings := ring.Defaults()
		settings.Placement, settings.Partitions, settings.Replicas = c.placement, c.partitions, c.replicas
		require.NoError(t, transition.CheckNewRing(settings), name)
		s := newWorld(t, settings).state
		_, err := s.Admit(c.batch)
		require.ErrorIs(t, err, refusal.Invalid, name)
		require.ErrorContains(t, err, overTheLimit, name)
		_, err = s.Plan(c.batch)
		require.ErrorContains(t, err, overTheLimit, name)
	}
}

func TestAChangeThatWasStoredAboveTheLimitFailsUnplaced(t *testing.T) {
	settings := ring.Defaults()
	settings.Placement, settings.Replicas, settings.Handoff = ring.Tokens, 16, ring.Timed
	s := newWorld(t, settings).state
	s.Open = []transition.Change{{Cause: change.Cause{ID: 1}, Batch: weighing(32, 126)}}
	step, err := new(transition.Machine).Next(s, transition.Clock{Now: time.Now()})
	require.NoError(t, err)
	require.Contains(t, step.Ended[0].Error, overTheLimit)
}

func TestATokensRingAboveTheLimitMayShrinkButNotGrow(t *testing.T) {
	settings := ring.Defaults()
	settings.Placement, settings.Replicas, settings.Handoff = ring.Tokens, 16, ring.Timed
	stored := &ring.Delta{Name: "r", UID: "u", Epoch: 1, Phase: ring.Stable, Settings: &settings, Ranges: ring.Ranges{{Span: ring.Everything, Owners: []string{"n0"}}}}
	for _, m := range weighing(32, 126).Join {
		stored.Nodes = append(stored.Nodes, m.Onto(ring.Node{ID: m.ID, State: ring.Active, Up: true}))
	}
	r, err := ring.Build(stored)
	require.NoError(t, err)
	s := transition.NewState(r)
	for _, b := range []change.Batch{{Leave: []string{"n1"}}, {Replicas: 15}, weighing(1, 125), {Replace: []change.Replacement{{Old: "n1", New: joining("heir")}}}} {
		_, err := s.Admit(b)
		require.NoError(t, err, b.Summary())
	}
	more := change.Batch{Join: []change.Member{joining("more")}}
	_, err = s.Admit(more)
	require.ErrorContains(t, err, overTheLimit)
	more.Leave = []string{"n1"}
	_, err = s.Admit(more)
	require.ErrorContains(t, err, overTheLimit, "the old and the new tokens both cut the ring while it moves")
}

func TestABalancedRingAboveTheLimitStillLosesADeadNode(t *testing.T) {
	settings := ring.Defaults()
	settings.Partitions, settings.Replicas = 350_000, 3
	require.ErrorContains(t, transition.CheckNewRing(settings), overTheLimit)
	w := newWorld(t, settings)
	join := weighing(4, 1)
	for _, m := range join.Join {
		w.start(m.ID, lease.Claim{Storage: m.ID})
	}
	_, err := w.submit(join, "operator")
	require.NoError(t, err)
	w.wait(time.Second)
	w.stop("n3")
	w.wait(time.Minute)
	_, err = w.submit(change.Batch{Leave: []string{"n3"}}, "operator")
	require.NoError(t, err)
	w.finish()
	require.Equal(t, 3, w.state.Ring.NumNodes())
	_, err = w.submit(change.Batch{Replicas: 4}, "operator")
	require.ErrorContains(t, err, overTheLimit)
}
