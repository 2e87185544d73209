package restore_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/transition/restore"
)

// growth is a ring that gained a node before its backup, and two after.
type growth struct {
	saved                 restore.Saved
	before, newer, newest *ring.Ring
}

func grow(t *testing.T) growth {
	f := newFleet(t, ring.Shared, "n1")
	g := growth{before: f.state.Ring}
	f.join("n2")
	f.runUntil(ring.Stable)
	g.saved = f.backUp()
	f.join("n3")
	g.newer = f.runUntil(ring.Stable)
	f.join("n4")
	g.newest = f.runUntil(ring.Stable)
	return g
}

func TestTheNewestRingFileCounts(t *testing.T) {
	g := grow(t)
	held := backUpResult(restoreOne(t, usually, g.saved))
	for name, c := range map[string]struct {
		backup []restore.Saved
		files  []*ring.Ring
	}{
		"newest last":                      {[]restore.Saved{g.saved}, []*ring.Ring{g.newer, g.newest}},
		"newest first":                     {[]restore.Saved{g.saved}, []*ring.Ring{g.newest, g.newer}},
		"over a held ring's higher epoch":  {[]restore.Saved{held}, []*ring.Ring{g.newest}},
		"for a ring that the backup lacks": {nil, []*ring.Ring{g.before, g.newest, g.newer}},
	} {
		t.Run(name, func(t *testing.T) {
			sources, err := restore.Sources(c.backup, c.files)
			require.NoError(t, err)
			require.Len(t, sources, 1)
			result, err := sources[0].Restore(usually)
			require.NoError(t, err)
			require.Equal(t, g.newest.Epoch(), result.Step.Ring.Held())
			requireSameOwners(t, g.newest, result.Step.Ring)
		})
	}
}

func TestARingFileOfTheBackupsEpochChangesNothing(t *testing.T) {
	saved := grow(t).saved
	require.Equal(t, restoreOne(t, usually, saved).Step.Entry, restoreOne(t, usually, saved, saved.Ring).Step.Entry)
}

func TestARingFileThatCannotBelongIsRefused(t *testing.T) {
	g := grow(t)
	foreign, err := ring.New("a", "another", g.before.Settings(), taken)
	require.NoError(t, err)
	for want, file := range map[string]*ring.Ring{
		"older than the backup":       g.before,
		"an earlier restore":          restoreOne(t, usually, g.saved).Step.Ring,
		"has ring a with uid another": foreign,
	} {
		_, err := restore.Sources([]restore.Saved{g.saved}, []*ring.Ring{file})
		require.ErrorContains(t, err, want)
	}
}
