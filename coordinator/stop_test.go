package coordinator

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ring/placement"
	"github.com/ringward/ringward/transition"
)

func TestAChangeDoesNotFailBecauseItsPlacementWasStopped(t *testing.T) {
	r, err := ring.New("a", "uid", change.Settings{Handoff: ring.Timed}.Complete(), time.Now())
	require.NoError(t, err)
	join := change.Batch{Join: []change.Member{{ID: "n", Fields: change.Fields{Addr: "n.test:80"}}}}
	state := &transition.State{Ring: r, Index: lease.NewIndex(r), Open: []transition.Change{{Cause: change.Cause{ID: 1}, Batch: join}}}

	ctx, cancel := context.WithCancel(t.Context())
	step, err := runStoppable(ctx, state, func(s *transition.State) (*transition.Step, error) {
		cancel()
		step, err := new(transition.Machine).Next(s, transition.Clock{Now: time.Now()})
		require.NoError(t, err)
		require.Equal(t, placement.ErrStopped.Error(), step.Ended[0].Error)
		return step, nil
	})
	require.ErrorIs(t, err, context.Canceled)
	require.Nil(t, step)
}
