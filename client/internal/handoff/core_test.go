package handoff

import (
	"errors"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
)

// bench drives the core of node a by hand. The simulation does the rest.
type bench struct {
	*testing.T
	*Core
	time time.Duration
}

func newBench(t *testing.T, disk Disk) *bench {
	b := &bench{T: t, time: time.Second}
	b.Core = New(Config{
		ID: "a", Claim: lease.Claim{Storage: "disk", DiskEpoch: disk.Epoch}, Disk: disk, Copies: 2,
		Clock: func() time.Duration { return b.time }, Drained: func() {},
	})
	b.Granted(b.time, &wire.Lease{TTL: ring.Duration(time.Second), Duties: lease.Duties{Epoch: 1}})
	return b
}

// offer gives the core an epoch, lets it persist, and returns its other jobs.
func (b *bench) offer(d ring.Delta) []*Job {
	d.Name, d.UID, d.Settings = "test", "uid", new(ring.Defaults())
	for _, id := range []string{"a", "b", "c", "d"} {
		d.Nodes = append(d.Nodes, ring.Node{ID: id, Addr: id, Weight: 1, State: ring.Active, Up: true, Storage: "disk"})
	}
	r, err := ring.Build(&d)
	require.NoError(b, err)
	b.Offer(r)
	jobs, _ := b.Next()
	if len(jobs) == 1 && jobs[0].Kind == Persist {
		require.NotSame(b, r, b.Ring(), "the disk comes first")
		require.Less(b, b.Report().Ack, d.Epoch)
		return b.finish(jobs[0], nil)
	}
	return jobs
}

func (b *bench) finish(j *Job, err error) []*Job {
	b.Finished(j, err)
	jobs, _ := b.Next()
	return jobs
}

func whole(epoch uint64, phase ring.Phase, owners, next string) ring.Delta {
	return ring.Delta{Epoch: epoch, Phase: phase, Ranges: ring.Ranges{{
		Span: ring.Everything, Version: epoch, Owners: strings.Fields(owners), Next: strings.Fields(next), Moving: phase != ring.Stable,
	}}}
}

func TestARestoreDoesNotRaiseTheDiskEpoch(t *testing.T) {
	b := newBench(t, Disk{Epoch: 5, Settled: ring.Spans{ring.Everything}})
	restored := whole(1_000_000, ring.Stable, "a", "")
	restored.Held = 5
	b.offer(restored)
	restored.Epoch, restored.Held = restored.Epoch+1, 0
	b.offer(restored)
	require.Equal(t, restored.Epoch, b.Report().Ack)
	require.EqualValues(t, 5, b.Claim().DiskEpoch)
	b.offer(whole(1_000_002, ring.Announce, "a", "b"))
	require.EqualValues(t, 1_000_002, b.Claim().DiskEpoch)
}

func TestADiskAheadOfARestoredRingServesNothing(t *testing.T) {
	b := newBench(t, Disk{})
	b.offer(whole(6, ring.Stable, "a", ""))
	restored := whole(1_000_000, ring.Stable, "a", "")
	restored.Held = 5
	require.Empty(t, b.offer(restored))
	term, _ := b.Gate.Admit(&guard.Ticket{UID: "uid", Node: "a", Op: guard.Read, Version: restored.Epoch})
	require.Nil(t, term)
}

func TestCopiesAreBatchedAndLimited(t *testing.T) {
	b, count := newBench(t, Disk{}), 3*batchSize
	d := ring.Delta{Epoch: 2, Phase: ring.Transfer}
	for p := range count {
		d.Ranges = append(d.Ranges, ring.Range{
			Span: ring.PartitionSpan(p, count), Version: 2, Owners: []string{string("bc"[p%2])}, Next: []string{"a"}, Moving: true,
		})
	}
	batches := 0
	for jobs := b.offer(d); len(jobs) > 0; batches++ {
		require.LessOrEqual(t, len(jobs), 2)
		require.Zero(t, b.Report().Copied)
		jobs = append(jobs[1:], b.finish(jobs[0], nil)...)
	}
	require.Equal(t, 4, batches)
	require.EqualValues(t, 2, b.Report().Copied)
}

func TestAFailedCopyTakesItsProgressBackAndTriesAnotherSource(t *testing.T) {
	b := newBench(t, Disk{})
	jobs := b.offer(whole(2, ring.Transfer, "b c d", "a c d"))
	jobs[0].Progress.Store(100)
	require.EqualValues(t, 100, b.Report().Progress)
	other := b.finish(jobs[0], errors.New("\x1b\xff"+strings.Repeat("é", lease.MaxError)))
	require.Equal(t, "d", other[0].Source.ID)
	require.Zero(t, b.Report().Progress)
	require.Contains(t, b.Report().Error, "copy from b")
	require.NoError(t, ring.CheckText("error", b.Report().Error, lease.MaxError))
	b.finish(jobs[1], nil)
	b.finish(other[0], nil)
	require.Equal(t, lease.Report{Ack: 2, Copied: 2, Progress: 2}, b.Report())
}

// The simulation has no real concurrency, so this is what tests the one atomic step.
func TestNoRequestRunsUnderAVersionOnceTheNextIsAcknowledged(t *testing.T) {
	b := newBench(t, Disk{})
	b.offer(whole(2, ring.Stable, "a", ""))
	var acked, late, admitted atomic.Uint64
	var callers sync.WaitGroup
	const last = 300
	for caller := range 3 {
		callers.Go(func() {
			for acked.Load() < last {
				ticket := guard.Ticket{UID: "uid", Node: "a", Key: strconv.Itoa(caller), Op: guard.Read, Version: max(2, acked.Load())}
				if term, _ := b.Gate.Admit(&ticket); term != nil {
					admitted.Add(1)
					if runtime.Gosched(); acked.Load() > ticket.Version {
						late.Add(1)
					}
					b.Gate.Finish(term)
				}
				runtime.Gosched()
			}
		})
	}
	for epoch := uint64(3); epoch <= last; epoch++ {
		for before := admitted.Load(); admitted.Load() == before; {
			runtime.Gosched()
		}
		for b.offer(whole(epoch, ring.Stable, "a", "")); b.Report().Ack < epoch; b.Next() {
			runtime.Gosched()
		}
		acked.Store(epoch)
	}
	callers.Wait()
	require.Zero(t, late.Load())
}
