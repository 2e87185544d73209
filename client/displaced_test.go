package client_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/ring"
)

// timedRing has one member, which took its only range in this very epoch.
func timedRing(t *testing.T, member string, epoch uint64, at time.Time) *ring.Ring {
	settings := ring.Defaults()
	settings.Handoff = ring.Timed
	r, err := ring.Build(&ring.Delta{
		Name: "r", UID: "u", Epoch: epoch, Time: at, Phase: ring.Stable, Settings: &settings,
		Nodes:  []ring.Node{{ID: member, Addr: member + ":1", Weight: 1, State: ring.Active, Up: true}},
		Ranges: ring.Ranges{{Span: ring.Everything, Version: epoch, Owners: []string{member}}},
	})
	require.NoError(t, err)
	return r
}

func TestOnlyARestoreThatRevertsDisplacesATimedRing(t *testing.T) {
	now := time.Now()
	later := now.Add(time.Hour)
	restoredAt := func(at time.Time, member string) *ring.Ring { return timedRing(t, member, uint64(at.UnixMilli()), at) }
	never := timedRing(t, "new", 9, now)
	once := timedRing(t, "new", uint64(now.UnixMilli())+9, later)

	assert.True(t, client.Displaces(restoredAt(later, "old"), never))
	assert.True(t, client.Displaces(restoredAt(later.Add(time.Second), "old"), once), "a second restore")
	assert.False(t, client.Displaces(restoredAt(later, "new"), never), "a backup that is current")
	assert.False(t, client.Displaces(restoredAt(later, "new"), restoredAt(now, "old")), "the restore that undoes one")
	assert.False(t, client.Displaces(timedRing(t, "old", 50_000, later), never), "a client that missed many epochs")
	assert.False(t, client.Displaces(timedRing(t, "old", once.Epoch()+50_000, later), once), "the same on a ring that was once restored")
}

func TestASecondRestoreKeepsWhatTheFirstDisplaced(t *testing.T) {
	path := filepath.Join(t.TempDir(), "ring.before-restore")
	for _, epoch := range []uint64{9, 20, 15} {
		require.NoError(t, client.KeepDisplaced(path, timedRing(t, "a", epoch, time.Now())))
	}
	assert.Equal(t, 20, epochIn(t, path))
	assert.Equal(t, 9, epochIn(t, path+"-9"))
}
