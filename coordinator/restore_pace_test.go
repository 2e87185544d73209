package coordinator_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

func TestRestoreKeepsThePace(t *testing.T) {
	t.Parallel()
	s := ringtest.Start(t)
	ringtest.Create(t, s.Admin, "a", smallTimed, "n1")
	pacing := change.Pacing{CopyRate: new(ring.Rate(5e6)), MaxMoving: new(0.25), RepairEvery: new(ring.Duration(0)), Paused: new(true)}
	ringtest.Run(t, s.Admin, "a", change.Batch{Settings: &change.Tuning{Pacing: pacing}})
	backup := backUp(t, s.Admin)
	_, err := s.Admin.Unpause(t.Context(), "a")
	require.NoError(t, err)
	newer := ringAt(t, s.Admin, "a", 0)

	for _, ringFiles := range [][]*ring.Ring{{newer}, nil} {
		restore(t, s, backup, ringFiles...)
		restored, err := s.Admin.Ring(t.Context(), "a")
		require.NoError(t, err)
		require.Equal(t, ring.Pace{CopyRate: 5e6, MaxMoving: 0.25, Paused: true}, restored.Pace)
	}
}
