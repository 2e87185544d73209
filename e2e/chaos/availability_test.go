//go:build unix

package chaos_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

// ringward starts a command on the fleet's coordinator.
func (f *fleet) ringward(args ...string) *processtest.Process {
	return processtest.Spawn(f.t, processtest.Ringward(f.t), append(args, "--server", f.coordinator.URL)...)
}

func (f *fleet) awaitRing(what string, done func(wire.Ring) bool) {
	f.t.Helper()
	require.EventuallyWithT(f.t, func(t *assert.CollectT) {
		r, err := f.admin.Ring(f.t.Context(), name)
		require.NoError(t, err)
		assert.True(t, done(r), "%s: %+v", what, r.Report)
	}, ringtest.Patience, 20*time.Millisecond)
}

func TestTwoOfFiveNodesDown(t *testing.T) {
	t.Parallel()
	f := newFleet(t, kvProgram, 5*time.Second, change.Settings{Replicas: 3})
	f.run(change.Batch{Join: f.startNew(5)})
	f.awaitRing("all is well", func(r wire.Ring) bool { return r.Degraded == 0 })

	// The two that are stopped share a range.
	pair := f.client.Ring().RangeOf(0).Owners[:2]
	require.Equal(t, 1, f.ringward("stoppable", name, pair[0], pair[1]).Wait())
	for i, id := range pair {
		assert.Equal(t, i, f.ringward("stoppable", name, id).Wait(), "the first may stop, and then the second may not")
		f.nodes[id].Signal(syscall.SIGTERM)
		f.nodes[id].Wait()
	}
	current := ringtest.Until(t, f.client, "both down", func(r *ring.Ring) bool {
		return !slices.ContainsFunc(r.Nodes(), func(n ring.Node) bool { return n.Up == slices.Contains(pair, n.ID) })
	})
	var withoutMajority ring.Spans
	for rg := range current.All() {
		if slices.Contains(rg.Owners, pair[0]) && slices.Contains(rg.Owners, pair[1]) {
			withoutMajority = withoutMajority.Add(rg.Span)
		}
	}
	f.awaitRing("the figure", func(r wire.Ring) bool { return r.Unavailable == withoutMajority.Fraction() })
	status := f.ringward("status", name)
	status.Wait()
	assert.Regexp(t, fmt.Sprintf(`^UNAVAILABLE: %.1f%% of the keys are not served`, 100*withoutMajority.Fraction()), status.Output())

	// Callers find the same.
	store := f.store(f.client)
	var calls sync.WaitGroup
	for i := range 60 {
		key := fmt.Sprint("key", i)
		unserved := withoutMajority.Contains(current.Hash(key))
		calls.Go(func() {
			ctx := ringtest.Context(t)
			if unserved {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, 500*time.Millisecond)
				defer cancel()
			}
			err := store.Put(ctx, key, []byte("value"))
			assert.Equal(t, unserved, err != nil, "key %s: %v", key, err)
		})
	}
	calls.Wait()

	// A node that shares a range with one of the two must wait until that is back.
	third := current.RangeOf(0).Owners[2]
	waiting := f.ringward("stoppable", name, third, "--wait")
	waiting.Expect(`Waiting: .* are down`)
	f.start(pair[0])
	f.start(pair[1])
	require.Zero(t, waiting.Wait(), waiting.Output())
	f.awaitRing("all is well again", func(r wire.Ring) bool { return r.Degraded == 0 })
}
