package transition_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
)

func TestAHalfDoneEvictionWaitsForANodeToCopyTo(t *testing.T) {
	settings := ring.Defaults()
	settings.Replicas, settings.Partitions, settings.EvictAfter = 3, 8, ring.Duration(time.Minute)
	w := &workers{world: newWorld(t, settings), failsOn: func(string) ring.Spans { return nil }}
	for _, id := range []string{"n0", "n1", "n2", "n3"} {
		w.start(id, lease.Claim{Storage: id})
	}
	w.ask(weighing(4, 1))
	w.ask(decode[change.Batch](t, `{"settings": {"max_moving": 0.1}}`))

	w.stop("n3")
	w.wait(time.Minute + time.Second)
	for range 3 { // the phases of the first wave
		for _, id := range []string{"n0", "n1", "n2"} {
			w.obey(id)
		}
		w.rest(0)
	}
	require.True(t, w.state.AnyHalfDone())
	eviction := w.lastID
	w.stop("n2")
	w.runFor(time.Minute)
	for rg := range w.state.Ring.All() {
		require.Len(t, rg.Owners, 3)
	}
	require.NotEmpty(t, w.statuses()[0].WaitingOn)

	w.start("n2", lease.Claim{Storage: "n2"})
	w.runFor(time.Minute)
	require.Equal(t, change.Done, w.ended[eviction].State)
}

// On a new disk the node is still down, but holds a lease, so nothing else holds its eviction back.
func TestAnEvictionIsNotTriedAgainOnceItsNodeIsCordoned(t *testing.T) {
	c := newCopying(t, `{"partitions": 256, "replicas": 3, "evict_after": "10s"}`, 0, "a", "b", "c", "d", "e")
	c.hung["a"] = true
	c.stop("e")
	c.until(func() bool { return c.state.Active != nil })
	eviction := c.state.Active.Changes[0]
	c.askFor(`{"cordon": ["e"]}`)
	c.start("e", lease.Claim{Storage: "a new disk"})

	c.stop("a") // this undoes the wave
	c.rest(0)
	c.hung["a"] = false
	c.boot("a")
	c.until(c.hasEnded(eviction))
	require.Contains(t, c.ended[eviction].Error, "a cordoned node is never evicted")
	c.until(func() bool { return len(c.state.DownNodes()) == 0 })
	require.Equal(t, 5, c.state.Ring.NumNodes())
}
