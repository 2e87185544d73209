package ringstore_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/internal/refusal"
)

func TestWavesDoNotPushHistoryOut(t *testing.T) {
	t.Parallel()
	s := open(t, configFor(etcdtest.Lone(t)))
	leadership, _ := s.lead()
	s.create("a")
	commitWaves := func(epochs int) {
		for range epochs {
			snap := s.Snapshot("a")
			step := nextStep(t, snap, 1, 1)
			step.Entry.Wave, step.Entry.Unfinished = 1, true
			require.NoError(t, s.Commit(t.Context(), leadership, snap, step))
		}
	}
	const keep = 5
	prunedEpoch := func(epoch uint64) error {
		require.NoError(t, s.Prune(t.Context(), leadership, s.Snapshot("a"), keep))
		_, err := s.Epoch(t.Context(), "a", epoch)
		return err
	}
	before := s.advance(leadership, "a", 40).Epoch()
	commitWaves(80)
	require.NoError(t, prunedEpoch(before-keep+1))
	require.ErrorIs(t, prunedEpoch(2), refusal.Gone)

	commitWaves(70)
	require.ErrorIs(t, prunedEpoch(before), refusal.Gone, "the epochs of waves have a limit too")
}
