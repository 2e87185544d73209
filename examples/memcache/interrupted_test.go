package memcache

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/e2e/fleettest"
	"github.com/ringward/ringward/internal/addrtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

func TestAnInterruptedJoinServesNothingStale(t *testing.T) {
	f := start(t, ring.Balanced)
	setOverlap := func(overlap time.Duration) {
		f.run(change.Batch{Settings: &change.Tuning{Overlap: new(ring.Duration(overlap))}})
	}
	awaitPhase := func(phase ring.Phase) {
		require.Eventually(t, func() bool { return f.cache.view.Load().Phase() == phase }, ringtest.Patience, time.Millisecond)
	}
	f.set("stale") // a keeps these, also for the keys that it is about to lose and get back
	f.addrs["c"] = fleettest.StartMemcached(t, addrtest.Free(t)).Addr
	f.run(f.join("c"))
	setOverlap(time.Hour)
	_, err := f.Admin.Submit(ringtest.Context(t), "cache", f.join("b"), 0)
	require.NoError(t, err)
	awaitPhase(ring.Transfer)
	f.set("fresh")
	lost := len(f.ownedBy("c"))

	f.run(change.Batch{Leave: []string{"c"}, Force: true})
	awaitPhase(ring.Transfer)
	require.Equal(t, map[string]int{"fresh": len(f.keys) - lost, "": lost}, f.read(f.cache))

	setOverlap(0)
	awaitPhase(ring.Stable)
	require.NotEmpty(t, f.ownedBy("b"))
	require.NotContains(t, f.read(f.cache), "stale")
}
