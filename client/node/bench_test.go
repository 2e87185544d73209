package node_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/internal/ringtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// BenchmarkGuard is Admit and Done on one of three nodes, for many keys.
func BenchmarkGuard(b *testing.B) {
	for _, handoff := range []ring.Handoff{ring.Shared, ring.Exclusive} {
		b.Run(string(handoff), func(b *testing.B) {
			f := newFleet(b, change.Settings{Handoff: handoff})
			a, r := f.join("a", "b", "c")[0], f.latest()
			var tickets []guard.Ticket
			for i := 0; len(tickets) < 1024; i++ {
				key := "user:" + strconv.Itoa(i)
				if owner, _ := r.Owner(key); owner.ID == "a" {
					tickets = append(tickets, guard.NewTicket(r, owner, key, guard.Read))
				}
			}
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				request, err := a.Admit(f.ctx, tickets[i%1024])
				if err != nil || request.Done() != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// reweigh times changes that move a tenth of the ring, far enough apart that the
// coordinator does not take them for a burst.
func reweigh(b *testing.B, f *fleet) (took []time.Duration) {
	for i := 0; b.Loop(); i++ {
		time.Sleep(150 * time.Millisecond)
		began := time.Now()
		f.run(change.Batch{Update: []change.Member{{ID: "n1", Fields: change.Fields{Weight: new(float64(2 - i%2))}}}})
		took = append(took, time.Since(began))
	}
	b.ReportMetric(0, "ns/op")
	return took
}

func reportMedian(b *testing.B, times []time.Duration, unit string) {
	require.NotEmpty(b, times)
	slices.Sort(times)
	b.ReportMetric(times[len(times)/2].Seconds()*1000, unit)
}

// BenchmarkHandoff is the time from a request to stable with nothing to copy.
// The ten nodes and the coordinator share one process and one disk.
func BenchmarkHandoff(b *testing.B) {
	for _, replicas := range []int{1, 3} {
		for _, disks := range []bool{true, false} {
			b.Run(fmt.Sprintf("replicas=%d/disks=%v", replicas, disks), func(b *testing.B) {
				f := newFleet(b, change.Settings{Replicas: replicas})
				for _, id := range ringtest.IDs(10) {
					if disks {
						f.ready(f.config(id))
					} else {
						f.ready(stateless(f.config(id)))
					}
				}
				reportMedian(b, reweigh(b, f), "median-ms")
			})
		}
	}
}

// BenchmarkExclusiveGap is the time from when one owner stops admitting a
// partition's requests until the next has acquired it.
func BenchmarkExclusiveGap(b *testing.B) {
	f := newFleet(b, change.Settings{Handoff: ring.Exclusive})
	var mu sync.Mutex
	var gaps []time.Duration
	released := map[int]time.Time{}
	for _, id := range ringtest.IDs(10) {
		config := f.config(id)
		config.Release = func(lost []node.Ownership) {
			now := time.Now() // at once, since no request is running
			mu.Lock()
			defer mu.Unlock()
			for _, o := range lost {
				released[o.Partition] = now
			}
		}
		config.Acquire = func(_ context.Context, owned []node.Ownership) error {
			mu.Lock()
			defer mu.Unlock()
			for _, o := range owned {
				gaps = append(gaps, time.Since(released[o.Partition]))
			}
			return nil
		}
		f.ready(config)
	}
	mu.Lock()
	gaps = nil
	mu.Unlock()
	reweigh(b, f)
	mu.Lock()
	defer mu.Unlock()
	reportMedian(b, gaps, "median-ms")
}
