package e2e

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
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
	clients, seen := make([]*client.Client, 8), make([][]*ring.Ring, 8)
	for i := range clients {
		clients[i] = ringtest.Dial(t, client.Config{
			Endpoints: []string{server.URL}, Ring: "cache", Observe: func(r *ring.Ring) { seen[i] = append(seen[i], r) },
		})
	}
	done := ringtest.Run(t, admin, "cache", ringtest.Join("n4"))

	for i, c := range clients {
		require.NoError(t, c.WaitFor(ringtest.Context(t), done.Epoch))
		require.NoError(t, c.Close())
		var story []string
		for _, r := range seen[i] {
			story = append(story, fmt.Sprint(r.Epoch(), " ", r.Phase()))
		}
		require.Equal(t, []string{"2 stable", "3 announce", "4 transfer", "5 cutover", "6 stable"}, story)
	}
	epochs, partitions, moved := seen[0], ring.Defaults().Partitions, 0
	for p := range partitions {
		hash := ring.PartitionSpan(p, partitions).First
		old, _ := epochs[0].OwnerOfHash(hash)
		both, alone := []string{old.ID, "n4"}, []string{old.ID}
		reads, writes := [][]string{alone, alone, alone, alone, alone}, [][]string{alone, alone, alone, alone, alone}
		if now, _ := epochs[4].OwnerOfHash(hash); now != old {
			moved++
			reads, writes = [][]string{alone, alone, alone, {"n4"}, {"n4"}}, [][]string{alone, both, both, both, {"n4"}}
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
	server := processtest.Serve(t)
	admin := ringtest.Admin(t, server.URL)
	// With no overlap a transition is over in milliseconds, which is the hardest case for batching.
	ringtest.Create(t, admin, "fleet", ringtest.Timed(0), "seed")
	var joins sync.WaitGroup
	for _, id := range ringtest.IDs(100) {
		joins.Go(func() {
			_, err := admin.Run(ringtest.Context(t), "fleet", ringtest.Join(id))
			assert.NoError(t, err)
		})
	}
	joins.Wait()

	history, err := admin.Epochs(t.Context(), "fleet", change.Filter{Settled: true})
	require.NoError(t, err)
	transitions := len(history.Epochs) - 2 // less the ring's creation and its seed
	t.Log("transitions:", transitions)
	assert.LessOrEqual(t, transitions, 5)
	r, err := admin.Ring(t.Context(), "fleet")
	require.NoError(t, err)
	require.Len(t, r.Nodes, 101)
	for _, n := range r.Nodes {
		assert.Contains(t, []float64{162, 163}, n.Share*16384, n.ID)
	}
}
