package node_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

func TestAFailingPartitionIsTriedOnOtherStatelessNodes(t *testing.T) {
	t.Parallel()
	f := newFleet(t, withShortLease(exclusive()))
	const badOnA, badEverywhere = 3, 9
	l := &ownerLog{t: t} // it fails the test if a partition has two owners, or a fence does not rise
	var mu sync.Mutex
	var triedOn []string
	start := func(id string) *member {
		config := l.withCallbacks(stateless(f.config(id)))
		acquire := config.Acquire
		config.Acquire = func(ctx context.Context, owned []node.Ownership) error {
			if includes(owned, badEverywhere) {
				mu.Lock()
				defer mu.Unlock()
				triedOn = slices.Compact(append(triedOn, id))
				return errors.New("a poisoned message")
			}
			if id == "a" && includes(owned, badOnA) {
				return errors.New("no route to this shard")
			}
			return acquire(ctx, owned)
		}
		return f.startReady(config)
	}
	a := start("a")
	f.untilUnserved(a, 2)
	b := start("b") // the join gives it neither of the two
	f.latest()
	require.NoError(t, f.writeTo(f.ctx, badOnA))
	require.True(t, includes(b.Owned(), badOnA))
	f.untilUnserved(a, 0)
	ringtest.Eventually(t, "it to fail for long on b", func() bool { return b.Unserved() != nil && len(b.Unserved().Failing) > 0 })
	f.untilUnavailable(1.0 / 64)

	f.run(change.Batch{Update: []change.Member{{ID: "a", Fields: change.Fields{Weight: new(1000.0)}}}})
	partitions, err := f.latest().PartitionsByNode()
	require.NoError(t, err)
	require.Equal(t, []int{badOnA, badEverywhere}, partitions["b"], "all the rest has gone to a")
	require.Equal(t, ring.Stable, f.latest().Phase())
	mu.Lock()
	defer mu.Unlock()
	require.Equal(t, []string{"a", "b"}, triedOn)
}
