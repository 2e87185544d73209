package e2e

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

func ids(owners []ring.Owner) (ids []string) {
	for _, owner := range owners {
		ids = append(ids, owner.ID)
	}
	return ids
}

func TestThreeNodesBecomeFour(t *testing.T) {
	t.Parallel()
	server := processtest.Serve(t)
	admin := ringtest.Admin(t, server.URL)
	ringtest.Create(t, admin, "cache", ringtest.Timed(50*time.Millisecond), "n1", "n2", "n3")
	clients := make([]*client.Client, 8)
	seen := make([][]*ring.Ring, len(clients))
	for i := range clients {
		clients[i] = ringtest.Dial(t, client.Config{
			Endpoints: []string{server.URL}, Ring: "cache", Observe: func(r *ring.Ring) { seen[i] = append(seen[i], r) },
		})
	}
	done := ringtest.Run(t, admin, "cache", ringtest.Join("n4"))

	for i, c := range clients {
		require.NoError(t, c.WaitFor(ringtest.Context(t), done.Epoch))
		require.NoError(t, c.Close())
		var phases []string
		for _, r := range seen[i] {
			phases = append(phases, fmt.Sprint(r.Epoch(), " ", r.Phase()))
		}
		require.Equal(t, []string{"2 stable", "3 announce", "4 transfer", "5 cutover", "6 stable"}, phases)
	}
	epochs := seen[0]
	partitions := ring.Defaults().Partitions
	moved := 0
	for p := range partitions {
		hash := ring.PartitionSpan(p, partitions).First
		old, _ := epochs[0].OwnerOfHash(hash)
		alone := []string{old.ID}
		both := []string{old.ID, "n4"}
		// These are the owners in each of the five epochs.
		reads := [][]string{alone, alone, alone, alone, alone}
		writes := reads
		if now, _ := epochs[4].OwnerOfHash(hash); now != old {
			moved++
			reads = [][]string{alone, alone, alone, {"n4"}, {"n4"}}
			writes = [][]string{alone, both, both, both, {"n4"}}
		}
		for i, r := range epochs {
			route := r.RouteOfHash(hash)
			require.Equal(t, reads[i], ids(route.Read()), "partition %d in %s", p, r.Phase())
			require.ElementsMatch(t, writes[i], ids(route.Write()), "partition %d in %s", p, r.Phase())
		}
	}
	assert.Equal(t, partitions/4, moved)
}

func TestHundredJoinsAtOnce(t *testing.T) {
	t.Parallel()
	a := ringtest.Admin(t, processtest.Serve(t).URL)
	// A busy machine can spread the requests out, so that they are no burst. That
	// only ever adds transitions, so the best of a few tries is what counts.
	const mostTransitions = 5
	var counts []int
	for try := range 5 {
		transitions := joinHundredAtOnce(t, a, fmt.Sprint("fleet", try))
		if transitions <= mostTransitions {
			return
		}
		counts = append(counts, transitions)
	}
	t.Errorf("a hundred joins took %v transitions, and never %d or fewer", counts, mostTransitions)
}

// joinHundredAtOnce requires that all join a new ring and get even shares.
func joinHundredAtOnce(t *testing.T, a *admin.Client, name string) (transitions int) {
	// With no overlap a transition is over in milliseconds, which is the hardest case for batching.
	ringtest.Create(t, a, name, ringtest.Timed(0), "seed")
	var joins sync.WaitGroup
	for _, id := range ringtest.IDs(100) {
		joins.Go(func() {
			_, err := a.Run(ringtest.Context(t), name, ringtest.Join(id))
			assert.NoError(t, err)
		})
	}
	joins.Wait()

	r, err := a.Ring(t.Context(), name)
	require.NoError(t, err)
	require.Len(t, r.Nodes, 101)
	for _, n := range r.Nodes {
		assert.Contains(t, []float64{162, 163}, n.Share*16384, n.ID)
	}
	history, err := a.Epochs(t.Context(), name, change.Filter{Settled: true})
	require.NoError(t, err)
	return len(history.Epochs) - 2 // less the ring's creation and its seed
}
