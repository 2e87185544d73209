package load_test

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/examples/kv"
	"github.com/ringward/ringward/examples/workload"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/placement"
	"github.com/ringward/ringward/ring/traffic"
	"github.com/ringward/ringward/ringtest"
	"github.com/ringward/ringward/server"
)

func TestTheStoreIsRebalancedUnderSkewedTrafficAndLosesNothing(t *testing.T) {
	for _, settings := range []change.Settings{{Handoff: ring.Shared, Replicas: 3}, {Handoff: ring.Exclusive, Replicas: 1}} {
		t.Run(fmt.Sprint(settings.Handoff), func(t *testing.T) {
			t.Parallel()
			ctx := ringtest.Context(t)
			s := ringtest.Start(t, func(config *server.Config) { config.Coordinator.LoadPeriod = period })
			settings.Partitions = 64
			settings.BalanceBy = ring.ByLoad
			ringtest.Create(t, s.Admin, "kv", settings)
			proxy := startReportProxy(t, s.URL)
			const nodes = 6
			for _, id := range ringtest.IDs(nodes) {
				n, err := kv.Start(ctx, "127.0.0.1:0", node.Config{
					Endpoints: []string{proxy.URL}, Ring: "kv", ID: id, Dir: t.TempDir(), Logger: slog.New(slog.DiscardHandler),
					SendKeys: settings.Handoff == ring.Exclusive,
				})
				require.NoError(t, err)
				t.Cleanup(func() { assert.NoError(t, n.Close()) })
				require.NoError(t, n.Ready(ctx))
			}
			c := ringtest.Dial(t, client.Config{Endpoints: []string{s.URL}, Ring: "kv"})
			store, err := kv.NewClient(c)
			require.NoError(t, err)
			defer store.Close()

			before := c.Ring()
			keys := skewedKeys(before, "n1", 40)
			rates := make([]float64, settings.Partitions)
			for _, key := range keys {
				rates[ring.Partition(before.Hash(key), len(rates))]++
			}
			work := workload.Start(ctx, store, workload.Config{
				Key: func(r *rand.Rand) string { return keys[r.IntN(len(keys))] }, Pause: 10 * time.Millisecond,
			})
			defer work.Stop()
			imbalanceBefore := placement.MeasureLoad(before, rates).Imbalance
			require.Greater(t, imbalanceBefore, 1.7)
			after := ringtest.Until(t, c, "a rebalance", func(r *ring.Ring) bool {
				return r.Phase() == ring.Stable && placement.MeasureLoad(r, rates).Imbalance < 0.8*imbalanceBefore
			})
			var seen traffic.Load
			require.EventuallyWithT(t, func(t *assert.CollectT) {
				seen, err = s.Admin.Load(ctx, "kv")
				require.NoError(t, err)
				require.NotEmpty(t, seen.Keys)
				owner, _ := before.OwnerOfHash(seen.Keys[0].Hash)
				assert.Equal(t, "n1", owner.ID)
				served := proxy.shares()
				for _, n := range seen.Nodes {
					assert.InDelta(t, served[n.ID], n.Rate/seen.Rate, 0.03, "%s is shown with what it serves", n.ID)
					assert.Less(t, nodes*served[n.ID], 0.85*imbalanceBefore, "%s serves less than n1 did", n.ID)
				}
			}, ringtest.Patience, period)

			stats, err := work.Audit(ctx)
			require.NoError(t, err)
			assert.Zero(t, stats.Failed, stats.Failure)
			t.Logf("imbalance %.2f to %.2f; %+v", imbalanceBefore, placement.MeasureLoad(after, rates).Imbalance, stats)

			changes, err := s.Admin.Changes(ctx, "kv", 1)
			require.NoError(t, err)
			assert.Equal(t, "ringward", changes[0].By)
			assert.Equal(t, settings.Handoff == ring.Exclusive, seen.Keys[0].Key != "", "a key's text is sent only on request")
		})
	}
}
