//go:build unix

package failover_test

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/e2e/lineartest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ringtest"
)

// keyOfEachPartition returns one key in each of a ring's partitions.
func keyOfEachPartition(r *ring.Ring) []string {
	keys := make([]string, partitions)
	for n, found := 0, 0; found < partitions; n++ {
		key := "k" + strconv.Itoa(n)
		partition := ring.Partition(r.Hash(key), partitions)
		if keys[partition] == "" {
			keys[partition] = key
			found++
		}
	}
	return keys
}

// count asks the owner that an epoch names for a key's next number.
func count(ctx context.Context, web *http.Client, r *ring.Ring, key string) (n lineartest.Number, answered bool) {
	owners := r.Route(key).Read()
	if len(owners) == 0 {
		return n, false
	}
	ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
	defer cancel()
	n, err := lineartest.Count(ctx, web, guard.NewTicket(r, owners[0], key, guard.Write))
	return n, err == nil
}

// untilServed waits until each of the keys has been answered.
func (f *fleet) untilServed(keys []string) {
	f.t.Helper()
	web := lineartest.KeepAlive(f.t)
	require.Eventually(f.t, func() bool {
		for len(keys) > 0 {
			if _, answered := count(f.t.Context(), web, f.client.Ring(), keys[0]); !answered {
				return false
			}
			keys = keys[1:]
		}
		return true
	}, ringtest.Patience, 5*time.Millisecond, "some partitions are not served")
}

const auditedKeys = partitions / 4

// auditor asks for a key of every fourth partition, over and over. It asks the present owner and
// the one before it by turns. A key's requests never overlap, so an answer under an older
// fence than the last means that two nodes served the key, or that its fence fell.
type auditor struct {
	fleet              *fleet
	web                *http.Client
	stop               func()
	answers, handovers atomic.Int64
	// keysAnswered counts the keys whose first owner is known.
	keysAnswered atomic.Int64

	mu sync.Mutex
	// gaps has, for each change of a key's owner, the time between two answers.
	gaps []time.Duration
}

func (f *fleet) audit(pause time.Duration) *auditor {
	ctx, cancel := context.WithCancel(f.t.Context())
	var tasks sync.WaitGroup
	a := &auditor{fleet: f, web: lineartest.KeepAlive(f.t), stop: func() { cancel(); tasks.Wait() }}
	f.t.Cleanup(a.stop)
	for keys := range slices.Chunk(keyOfEachPartition(f.client.Ring()), partitions/auditedKeys) {
		tasks.Go(func() { a.watch(ctx, keys[0], pause) })
	}
	require.Eventually(f.t, func() bool { return a.keysAnswered.Load() == auditedKeys }, ringtest.Patience, 5*time.Millisecond)
	return a
}

func (a *auditor) watch(ctx context.Context, key string, pause time.Duration) {
	var last lineartest.Number
	// These are the epochs by which the present owner and the one before it last answered.
	var present, former *ring.Ring
	ask := func(r *ring.Ring) {
		n, answered := count(ctx, a.web, r, key)
		if !answered {
			return
		}
		a.answers.Add(1)
		fenceRose := n.Fence.Compare(last.Fence) > 0
		sameOwner := n.Fence == last.Fence && n.Node == last.Node && n.Count > last.Count
		assert.True(a.fleet.t, fenceRose || sameOwner, "key %s: %+v, then %+v", key, last, n)
		if present == nil {
			a.keysAnswered.Add(1)
		} else if n.Node != last.Node {
			former = present
			a.mu.Lock()
			a.gaps = append(a.gaps, n.Time.Sub(last.Time))
			a.mu.Unlock()
			a.handovers.Add(1)
		}
		last, present = n, r
	}
	for ctx.Err() == nil {
		ask(a.fleet.client.Ring())
		if former != nil {
			ask(former)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

// finish requires that every partition is served, and that the audit has seen keys move.
func (a *auditor) finish() {
	f := a.fleet
	f.untilServed(keyOfEachPartition(f.client.Ring()))
	require.Eventually(f.t, func() bool { return a.handovers.Load() > 0 }, ringtest.Patience, 5*time.Millisecond)
	a.stop()
	slices.Sort(a.gaps)
	f.t.Logf("between the answers of two owners: median %s, 99th percentile %s, longest %s", a.gaps[len(a.gaps)/2], a.gaps[len(a.gaps)*99/100], a.gaps[len(a.gaps)-1])
	f.t.Logf("%d answers, %d changes of a partition's owner, %d epochs", a.answers.Load(), a.handovers.Load(), f.client.Ring().Epoch())
}
