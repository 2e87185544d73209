// Package load_test follows load from counting to a finished rebalance.
package load_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/load"
	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringtest"
	"github.com/ringward/ringward/server"
)

// period makes the minute for which an overload must last a little over two seconds.
const period = 200 * time.Millisecond

func TestMain(m *testing.M) { etcdtest.Main(m) }

// skewed returns a key for each partition, and many times over for six that one node leads.
func skewed(r *ring.Ring, busy string, times int) (keys []string) {
	partitions, seen, hot := r.Settings().Partitions, map[int]bool{}, 0
	for i := 0; len(seen) < partitions; i++ {
		key := fmt.Sprint("user:", i)
		if p := ring.Partition(r.Hash(key), partitions); !seen[p] {
			seen[p], keys = true, append(keys, key)
			if owner, _ := r.Owner(key); owner.ID == busy && hot < 6 {
				hot, keys = hot+1, append(keys, slices.Repeat([]string{key}, times-1)...)
			}
		}
	}
	return keys
}

func TestClientsOfTwoCoordinatorsBringAboutOneRebalance(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Lone(t)
	shared := func(config *server.Config) {
		config.Store, config.Coordinator.LoadPeriod = ringstore.Config{Endpoints: []string{etcd.URL}}, period
	}
	servers := []*ringtest.Server{ringtest.Start(t, shared), ringtest.Start(t, shared)}
	settings := ringtest.Timed(0)
	settings.Partitions, settings.BalanceBy = 128, ring.ByLoad
	ringtest.Create(t, servers[0].Admin, "cache", settings, "a", "b", "c", "d")
	c := ringtest.Dial(t, client.Config{Endpoints: []string{servers[1].URL}, Ring: "cache"})
	before := c.Ring()
	keys := skewed(before, "a", 5)

	var reporters []*load.Reporter
	for _, s := range servers {
		reporter := load.Start(s.Admin, before, load.Config{})
		defer reporter.Close()
		reporters = append(reporters, reporter)
	}
	require.Eventually(t, func() bool {
		for i := range 10 * len(keys) {
			key := keys[i%len(keys)]
			reporters[i/len(keys)%2].Count(key, before.Hash(key))
		}
		return c.Ring().Epoch() > before.Epoch() && c.Ring().Phase() == ring.Stable
	}, ringtest.Patience, 10*time.Millisecond)

	for _, s := range servers {
		seen, err := s.Admin.Load(t.Context(), "cache")
		require.NoError(t, err)
		assert.Equal(t, 2, seen.Reporters)
		assert.Less(t, seen.Imbalance, 1.1, "from 1.47")
		require.NotEmpty(t, seen.Keys)
		assert.Empty(t, seen.Keys[0].Key)
		was, _ := before.OwnerOfHash(seen.Keys[0].Hash)
		assert.Equal(t, "a", was.ID)
	}
}
