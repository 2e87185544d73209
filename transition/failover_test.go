package transition_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
)

// A node crashes or closes about every second, so at any time a few members hold a lease
// and answer nothing. Every failover meets one of them among its heirs.
func TestFailoversFinishWhileNodesGoOnCrashing(t *testing.T) {
	const (
		nodes = 20
		tick  = 50 * time.Millisecond
		ttl   = 5 * time.Second
	)
	w := newWorld(t, change.Settings{Handoff: ring.Exclusive, Partitions: 256}.Complete())
	var ids []string
	var join change.Batch
	for i := range nodes {
		id := fmt.Sprint("n", i)
		ids = append(ids, id)
		w.start(id, lease.Claim{Stateless: true})
		join.Join = append(join.Join, change.Member{ID: id, Fields: change.Fields{Addr: id + ":80"}})
	}
	_, err := w.submit(join, "operator")
	require.NoError(t, err)
	w.finish()

	random := rand.New(rand.NewPCG(1, 0))
	crashed, closing, downSince := map[string]time.Time{}, map[string]time.Time{}, map[string]time.Time{}
	var waits []time.Duration
	for range 2 * time.Minute / tick {
		now := w.clock.Now
		victim := ids[random.IntN(nodes)]
		if random.IntN(25) == 0 && crashed[victim].IsZero() && closing[victim].IsZero() {
			if random.IntN(3) > 0 {
				crashed[victim] = now
			} else {
				closing[victim] = now
				stopping := strconv.FormatInt(w.state.Leases[victim].ID, 10)
				_, _ = w.submit(change.Batch{Leave: []string{victim}, Stopping: stopping}, victim) // if refused, it just stops
			}
		}
		for _, id := range ids {
			n, member := w.state.Ring.Node(id)
			switch {
			case !closing[id].IsZero() && (!member || now.Sub(closing[id]) > 2*ttl):
				delete(closing, id)
				crashed[id] = now.Add(-ttl) // it releases its lease
			case crashed[id].IsZero():
				w.obey(id)
			case now.Sub(crashed[id]) > 2*ttl:
				delete(crashed, id)
				w.start(id, lease.Claim{Stateless: true})
			case now.Sub(crashed[id]) >= ttl:
				w.stop(id)
			}
			isDown := member && !n.Up
			if isDown && downSince[id].IsZero() {
				downSince[id] = now
			}
			if !isDown && !downSince[id].IsZero() {
				waits = append(waits, now.Sub(downSince[id]))
				delete(downSince, id)
			}
		}
		w.wait(tick)
	}
	require.Greater(t, len(waits), 20)
	require.Less(t, slices.Max(waits), time.Second, "on the test's own clock")
}
