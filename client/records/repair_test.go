package records_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/client/records"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ringtest"
)

func TestAReplicaThatFailedToStoreABatchCatchesUpWithoutARead(t *testing.T) {
	t.Parallel()
	f := newFleet(t, threeReplicas)
	f.join("a", "b", "c")
	digestOf := func(id string) []node.Digest {
		digests, err := records.Store{Storage: f.nodes[id].storage}.Digest(f.ctx, []ring.Span{ring.Everything})
		require.NoError(t, err)
		return digests
	}
	c := f.nodes["c"].storage
	c.failing.Store(true)
	f.write(append(puts(keys("k", 200), "v"), records.Write{Key: "deleted", Delete: true}))
	require.Eventually(t, func() bool { return c.failures.Load() > 0 }, ringtest.Patience, time.Millisecond)
	require.NotEqual(t, digestOf("a"), digestOf("c"))
	c.failing.Store(false)
	require.Eventually(t, func() bool { return slices.Equal(digestOf("a"), digestOf("c")) }, ringtest.Patience, 10*time.Millisecond)
}
