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

// period stands in for the usual 5 s, so that an overload must last 2.4 s and not a minute.
const period = 200 * time.Millisecond

func TestMain(m *testing.M) { etcdtest.Main(m) }

// skewedKeys returns one key of each partition. Six keys whose primary is the
// busy node are hot, and are in the list several times.
func skewedKeys(r *ring.Ring, busy string, times int) (keys []string) {
	partitions := r.Settings().Partitions
	hasKey := map[int]bool{}
	hotKeysLeft := 6
	for i := 0; len(hasKey) < partitions; i++ {
		key := fmt.Sprint("user:", i)
		p := ring.Partition(r.Hash(key), partitions)
		if hasKey[p] {
			continue
		}
		hasKey[p] = true
		count := 1
		if owner, _ := r.Owner(key); owner.ID == busy && hotKeysLeft > 0 {
			hotKeysLeft--
			count = times
		}
		keys = append(keys, slices.Repeat([]string{key}, count)...)
	}
	return keys
}

func TestClientsOfTwoCoordinatorsBringAboutOneRebalance(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Lone(t)
	onOneEtcd := func(config *server.Config) {
		config.Store = ringstore.Config{Endpoints: []string{etcd.URL}}
		config.Coordinator.LoadPeriod = period
	}
	servers := []*ringtest.Server{ringtest.Start(t, onOneEtcd), ringtest.Start(t, onOneEtcd)}
	settings := ringtest.Timed(0)
	settings.Partitions = 128
	settings.BalanceBy = ring.ByLoad
	ringtest.Create(t, servers[0].Admin, "cache", settings, "a", "b", "c", "d")
	c := ringtest.Dial(t, client.Config{Endpoints: []string{servers[1].URL}, NoDiscovery: true, Ring: "cache"})
	before := c.Ring()
	keys := skewedKeys(before, "a", 5)

	var reporters []*load.Reporter
	for _, s := range servers {
		reporter := load.Start(s.Admin, before, load.Config{})
		defer reporter.Close()
		reporters = append(reporters, reporter)
	}
	require.Eventually(t, func() bool {
		for round := range 10 {
			for _, key := range keys {
				reporters[round%2].Count(key, before.Hash(key))
			}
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
		hottestOwner, _ := before.OwnerOfHash(seen.Keys[0].Hash)
		assert.Equal(t, "a", hottestOwner.ID)
	}
}
