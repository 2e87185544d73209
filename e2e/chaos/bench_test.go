//go:build unix

package chaos_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/call"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/e2e/lineartest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

// These use the default ring settings and a process for each node. Give them a
// count, as in -benchtime 20x.

var defaultTTL = time.Duration(ring.Defaults().LeaseTTL)

func report(b *testing.B, times []time.Duration) {
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(times[len(times)-1].Seconds()*1000, "max-ms")
}

// shuttle returns batches that take the tenth node out and put it back, in turn.
// They are far enough apart that the coordinator takes them for no burst.
func shuttle(f *fleet) (next func() change.Batch) {
	members := f.startNew(10)
	f.run(change.Batch{Join: members})
	return func() change.Batch {
		time.Sleep(200 * time.Millisecond)
		if f.client.Ring().NumNodes() == 10 {
			return change.Batch{Leave: []string{"n10"}}
		}
		return change.Batch{Join: members[9:]}
	}
}

func randomKeyOf(f *fleet, id string) string {
	for {
		key := strconv.Itoa(rand.Int())
		if owner, _ := f.client.Owner(key); owner.ID == id {
			return key
		}
	}
}

// BenchmarkHandoff is the time from asking for a join or a leave until a client has
// the stable epoch, on ten empty nodes of the store.
func BenchmarkHandoff(b *testing.B) {
	for _, replicas := range []int{1, 3} {
		b.Run(fmt.Sprint("replicas=", replicas), func(b *testing.B) {
			f := newFleet(b, kvProgram, defaultTTL, change.Settings{Replicas: replicas})
			var times []time.Duration
			next := shuttle(f)
			for b.Loop() {
				batch := next()
				began := time.Now()
				f.run(batch)
				times = append(times, time.Since(began))
			}
			report(b, times)
		})
	}
}

// BenchmarkExclusiveGap is the time from the old owner's last count of a key that
// moves to the new owner's first, for one caller that asks without pause.
func BenchmarkExclusiveGap(b *testing.B) {
	f := newFleet(b, counterProgram, defaultTTL, change.Settings{Handoff: ring.Exclusive})
	client := lineartest.KeepAlive(b)
	ask := func(ctx context.Context, key string) (n lineartest.Number, err error) {
		err = call.Owner(ctx, f.client, key, guard.Write, func(ctx context.Context, ticket guard.Ticket) (err error) {
			n, err = lineartest.Count(ctx, client, ticket)
			return err
		})
		return n, err
	}
	next := shuttle(f)
	var times []time.Duration
	for b.Loop() {
		// Only for a leave is it known beforehand which keys will move.
		batch := next()
		key := randomKeyOf(f, "n10")
		ctx := ringtest.Context(b)
		last, err := ask(ctx, key)
		require.NoError(b, err)
		gap := make(chan error, 1)
		go func() {
			for {
				n, err := ask(ctx, key)
				if err != nil || n.Node != last.Node {
					times = append(times, n.Time.Sub(last.Time))
					gap <- err
					return
				}
				last = n
			}
		}()
		f.run(batch)
		require.NoError(b, <-gap)
		f.run(next())
	}
	report(b, times)
}

// BenchmarkDown is the time from kill -9, at any point between two renewals, until a
// client sees the node as down.
func BenchmarkDown(b *testing.B) {
	f := newFleet(b, kvProgram, defaultTTL, change.Settings{Replicas: 3})
	f.run(change.Batch{Join: f.startNew(3)})
	var times []time.Duration
	for b.Loop() {
		time.Sleep(rand.N(defaultTTL / 4))
		began := time.Now()
		f.nodes["n1"].Kill()
		f.untilDown("n1")
		times = append(times, time.Since(began))
		f.start("n1")
		f.untilUp("n1")
	}
	report(b, times)
	b.ReportMetric(float64(defaultTTL.Milliseconds()), "lease_ttl-ms")
}
