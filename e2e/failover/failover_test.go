//go:build unix

package failover_test

import (
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

func TestTheOthersTakeAKilledWorkersKeysUntilItIsBack(t *testing.T) {
	t.Parallel()
	f := newFleet(t, time.Second, "a", "b", "c")
	ringtest.Run(t, f.admin, name, change.Batch{Update: []change.Member{{ID: "c", Fields: change.Fields{Weight: new(2.0)}}}})
	keys := keyOfEachPartition(f.client.Ring())
	f.workers["b"].Kill()
	f.workers["c"].Kill()
	f.untilOwners("a")
	f.untilServed(keys)

	// b never asks to join, and has a new address.
	f.start("b", "--await-join")
	f.start("c")
	r := f.untilOwners("a", "b", "c")
	f.untilServed(keys)
	c, _ := r.Node("c")
	require.Equal(t, 2.0, c.Weight)
}

func TestNewWorkersTakeOverFromAFleetThatHasDied(t *testing.T) {
	t.Parallel()
	f := newFleet(t, time.Second, "a", "b", "c")
	for _, worker := range f.workers {
		worker.Kill()
	}
	ringtest.Until(t, f.client, "all to be down", func(r *ring.Ring) bool {
		return !slices.ContainsFunc(r.Nodes(), func(n ring.Node) bool { return n.Up })
	})
	f.start("x")
	f.start("y")
	f.untilServed(keyOfEachPartition(f.untilOwners("x", "y")))
}

func TestARemovedWorkerStaysOutUntilItIsRestarted(t *testing.T) {
	t.Parallel()
	f := newFleet(t, time.Second, "a", "b", "c")
	ringtest.Run(t, f.admin, name, change.Batch{Leave: []string{"c"}})

	// Both lose their leases. By the time that b has waited and rejoined, c would have too.
	f.workers["c"].Signal(syscall.SIGSTOP)
	f.workers["b"].Signal(syscall.SIGSTOP)
	f.untilOwners("a")
	f.workers["c"].Signal(syscall.SIGCONT)
	f.workers["b"].Signal(syscall.SIGCONT)
	f.untilOwners("a", "b")

	f.workers["c"].Kill()
	f.start("c")
	f.untilOwners("a", "b", "c")
}

// BenchmarkFailover times the gap from a worker's kill until all its keys have been
// answered by others, with the default lease_ttl.
func BenchmarkFailover(b *testing.B) {
	ids := ringtest.IDs(4)
	f := newFleet(b, 0, ids...)
	var longest time.Duration
	for b.Loop() {
		r := f.client.Ring()
		victim := ids[0]
		keys := slices.DeleteFunc(keyOfEachPartition(r), func(key string) bool { return r.Route(key).Read()[0].ID != victim })
		killed := time.Now()
		f.workers[victim].Kill()
		f.untilServed(keys)
		longest = max(longest, time.Since(killed))

		b.StopTimer()
		ids = append(ids[1:], victim+"x")
		f.start(victim + "x")
		f.untilServed(keyOfEachPartition(f.untilOwners(ids...)))
		b.StartTimer()
	}
	b.ReportMetric(longest.Seconds(), "longest-s")
}
