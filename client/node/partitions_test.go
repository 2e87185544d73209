package node_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/call"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/health"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringtest"
)

func includes(owned []node.Ownership, partition int) bool {
	return slices.ContainsFunc(owned, func(o node.Ownership) bool { return o.Partition == partition })
}

// writeTo writes to a partition as a caller does, which keeps trying until ctx ends.
func (f *fleet) writeTo(ctx context.Context, partition int) error {
	return call.Partition(ctx, f.client, partition, guard.Write, func(ctx context.Context, ticket guard.Ticket) error {
		_, err := f.send(ctx, ticket, record{Value: 1})
		return err
	})
}

// refusalOf returns what a caller is told that gives up at the owner's first refusal.
func (f *fleet) refusalOf(partition int) error {
	ctx, giveUp := context.WithCancel(f.ctx)
	defer giveUp()
	return call.Partition(ctx, f.client, partition, guard.Write, func(ctx context.Context, ticket guard.Ticket) error {
		defer giveUp()
		_, err := f.send(ctx, ticket, record{})
		return err
	})
}

func (f *fleet) untilOwning(m *member, count int) {
	ringtest.Eventually(f.t, fmt.Sprint(m.config.ID, " to own ", count, " partitions"), func() bool { return len(m.Owned()) == count })
}

// untilUnserved waits until a node cannot serve that many partitions.
func (f *fleet) untilUnserved(m *member, count int) (unserved *lease.Unserved) {
	ringtest.Eventually(f.t, fmt.Sprint(m.config.ID, " to report ", count, " partitions"), func() bool {
		unserved = m.Unserved()
		return unserved == nil && count == 0 || unserved != nil && unserved.Count == count
	})
	return unserved
}

// untilUnavailable waits until the coordinator says that this much is not served.
func (f *fleet) untilUnavailable(fraction float64) (report health.Report) {
	ringtest.Eventually(f.t, fmt.Sprint(fraction, " to be unavailable"), func() bool {
		r, err := f.Admin.Ring(f.ctx, name)
		report = r.Report
		return err == nil && report.Unavailable == fraction
	})
	return report
}

func (f *fleet) metrics() string {
	reply, err := f.http.Get(f.URL + "/metrics")
	require.NoError(f.t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	require.NoError(f.t, err)
	return string(text)
}

// lockedText is a log that a test can read while it is written.
type lockedText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lockedText) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *lockedText) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func TestAFailingAcquireAffectsOnlyItsPartition(t *testing.T) {
	t.Parallel()
	f := newFleet(t, exclusive())
	var mended atomic.Bool
	var attempts []context.Context
	var fences []guard.Fence
	config := f.config("a")
	config.Acquire = func(_ context.Context, owned []node.Ownership) error {
		if !includes(owned, 7) {
			return nil
		}
		for _, earlier := range attempts {
			assert.Error(t, earlier.Err(), "what a failed call started has ended")
		}
		work, _ := owned[0].Context(context.Background())
		attempts, fences = append(attempts, work), append(fences, owned[0].Fence)
		if !mended.Load() {
			return errors.New("shard 7 is corrupt")
		}
		return nil
	}
	var log lockedText
	config.Logger = slog.New(slog.NewTextHandler(&log, nil))
	var released atomic.Int32
	config.Release = func(lost []node.Ownership) { released.Add(int32(len(lost))) }
	a := f.startReady(config)
	f.latest()
	f.untilOwning(a, 63)

	for p := range 64 {
		if p != 7 {
			require.NoError(t, f.writeTo(f.ctx, p))
		}
	}
	require.Len(t, a.Owned(), 63)
	require.False(t, includes(a.Owned(), 7))
	unserved := f.untilUnserved(a, 1)
	require.Equal(t, ring.Spans{ring.PartitionSpan(7, 64)}, unserved.Spans)
	require.Equal(t, "Acquire failed: shard 7 is corrupt", unserved.Causes[0].Error)
	require.ErrorContains(t, f.refusalOf(7), "node a cannot serve partition 7: Acquire failed: shard 7 is corrupt")
	require.Equal(t, ring.Stable, f.latest().Phase())
	problem := f.untilUnavailable(1.0 / 64).Problems[0]
	require.Equal(t, health.AcquireFails, problem.Cause)
	require.Contains(t, problem.Errors[0].Error, "partition 7: Acquire failed: shard 7 is corrupt")
	require.Contains(t, f.metrics(), `ringward_node_unacquired_partitions{node="a",ring="`+name+`"} 1`)
	ringtest.Eventually(t, "the log to have it", func() bool { return strings.Contains(log.String(), "partition 7: Acquire failed: shard 7 is corrupt") })

	mended.Store(true)
	require.NoError(t, f.writeTo(f.ctx, 7))
	f.untilUnavailable(0)
	require.NotContains(t, f.metrics(), "unacquired")
	require.Zero(t, released.Load())
	a.stop()
	require.EqualValues(t, 64, released.Load())
	require.Len(t, slices.Compact(fences), 1)
}

func TestAnAcquireThatHangsAffectsOnlyItsPartition(t *testing.T) {
	t.Parallel()
	f := newFleet(t, withShortLease(exclusive()))
	hang, end := context.WithCancel(f.ctx)
	defer end()
	config := f.config("a")
	config.CallPerPartition = true
	config.Acquire = func(_ context.Context, owned []node.Ownership) error {
		if includes(owned, 0) {
			<-hang.Done() // it ignores its own context
		}
		return nil
	}
	a := f.startReady(config)
	f.untilOwning(a, 63)
	f.latest()
	require.NoError(t, f.writeTo(f.ctx, 1))
	f.untilUnserved(a, 1)
	require.ErrorContains(t, f.refusalOf(0), "partition 0: Acquire has not returned after 2s")

	// The call outlasts the lease that it began under, and the rest is served under the next.
	a.cutOff.Store(true)
	f.untilDown("a")
	a.cutOff.Store(false)
	f.untilOwning(a, 63)
	f.untilUnserved(a, 1)

	end()
	require.NoError(t, f.writeTo(f.ctx, 0))
	f.untilUnserved(a, 0)
}

func TestAReleaseThatHangsKeepsNoOtherFromBeingCalled(t *testing.T) {
	t.Parallel()
	f := newFleet(t, exclusive())
	hang, end := context.WithCancel(f.ctx)
	defer end()
	var released atomic.Int32
	config := f.config("a")
	config.CallPerPartition = true
	config.Release = func(lost []node.Ownership) {
		if includes(lost, 0) {
			<-hang.Done()
		}
		released.Add(int32(len(lost)))
	}
	a := f.startReady(config)
	f.untilOwning(a, 64)
	var closing sync.WaitGroup
	closing.Go(a.stop)
	ringtest.Eventually(t, "the others to be released", func() bool { return released.Load() == 63 })
	end()
	closing.Wait()
	require.EqualValues(t, 64, released.Load())
}

func TestThousandsOfFailuresFitInAReport(t *testing.T) {
	t.Parallel()
	f := newFleet(t, withLongLease(change.Settings{Handoff: ring.Exclusive, Partitions: 4096}))
	config := f.config("a")
	config.Acquire = func(_ context.Context, owned []node.Ownership) error {
		for _, o := range owned {
			if o.Partition%2 == 1 {
				return fmt.Errorf("%d: %s", o.Partition, slices.Repeat([]byte("<\x1b\xff"), 400))
			}
		}
		return nil
	}
	a := f.startReady(config)
	f.untilOwning(a, 2048)
	unserved := f.untilUnserved(a, 2048)
	f.untilUnavailable(0.5)
	require.Len(t, unserved.Spans, lease.MaxUnservedSpans)
	f.latest()
	require.ErrorContains(t, f.refusalOf(4095), "partition 4095: Acquire failed: 4095: ")
}

// BenchmarkAcquire is the time from Start until a node serves 16,384 partitions, by how
// long one call of Acquire takes.
func BenchmarkAcquire(b *testing.B) {
	for _, each := range []time.Duration{0, 100 * time.Millisecond} {
		b.Run(each.String(), func(b *testing.B) {
			f := newFleet(b, change.Settings{Handoff: ring.Exclusive})
			var calls, acquired atomic.Int64
			done := make(chan struct{}, 1)
			config := f.config("a")
			config.CallPerPartition = true
			config.Acquire = func(_ context.Context, owned []node.Ownership) error {
				time.Sleep(each)
				calls.Add(1)
				if acquired.Add(int64(len(owned)))%16384 == 0 {
					done <- struct{}{}
				}
				return nil
			}
			a := f.startReady(config)
			<-done
			calls.Store(0)
			b.ReportAllocs()
			for b.Loop() {
				b.StopTimer()
				a.stop()
				b.StartTimer()
				a = f.start(config)
				<-done
			}
			b.ReportMetric(float64(calls.Load())/float64(b.N), "calls/op")
		})
	}
}
