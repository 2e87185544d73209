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

// driver drives the core of node a by hand. The simulation does the rest.
type driver struct {
	*testing.T
	*Core
	time     time.Duration
	settings ring.Settings
}

func newDriver(t *testing.T, disk Disk) *driver {
	d := &driver{T: t, time: time.Second, settings: ring.Defaults()}
	d.Core = New(Config{
		ID: "a", Claim: lease.Claim{Storage: "disk", DiskEpoch: disk.Epoch}, Disk: disk, Copies: 2,
		Clock: func() time.Duration { return d.time }, Drained: func() {},
	})
	d.Granted(d.time, &wire.Lease{TTL: ring.Duration(time.Second), Duties: lease.Duties{Epoch: 1}})
	return d
}

// offer gives the core an epoch, lets it persist, and returns its other jobs.
func (d *driver) offer(epoch ring.Delta) []*Job {
	epoch.Name = "test"
	epoch.UID = "uid"
	epoch.Settings = new(d.settings)
	for _, id := range []string{"a", "b", "c", "d"} {
		epoch.Nodes = append(epoch.Nodes, ring.Node{ID: id, Addr: id, Weight: 1, State: ring.Active, Up: true, Storage: "disk"})
	}
	r, err := ring.Build(&epoch)
	require.NoError(d, err)
	d.Offer(r)
	jobs, _ := d.Next()
	if len(jobs) == 1 && jobs[0].Kind == Persist {
		require.NotSame(d, r, d.Ring(), "the disk comes first")
		require.Less(d, d.Report().Ack, epoch.Epoch)
		return d.finish(jobs[0], nil)
	}
	return jobs
}

func (d *driver) finish(j *Job, err error) []*Job {
	d.Finished(j, err)
	jobs, _ := d.Next()
	return jobs
}

// oneRange returns an epoch with a single range. Its owners are ids with spaces between.
func oneRange(epoch uint64, phase ring.Phase, owners, next string) ring.Delta {
	return ring.Delta{Epoch: epoch, Phase: phase, Ranges: ring.Ranges{{
		Span: ring.Everything, Version: epoch, Owners: strings.Fields(owners), Next: strings.Fields(next), Moving: phase != ring.Stable,
	}}}
}

func TestARestoreDoesNotRaiseTheDiskEpoch(t *testing.T) {
	d := newDriver(t, Disk{Epoch: 5, Settled: ring.Spans{ring.Everything}})
	restored := oneRange(1_000_000, ring.Stable, "a", "")
	restored.Held = 5
	d.offer(restored)
	restored.Epoch++
	restored.Held = 0
	d.offer(restored)
	require.Equal(t, restored.Epoch, d.Report().Ack)
	require.EqualValues(t, 5, d.Claim().DiskEpoch)
	d.offer(oneRange(1_000_002, ring.Announce, "a", "b"))
	require.EqualValues(t, 1_000_002, d.Claim().DiskEpoch)
}

func TestADiskAheadOfARestoredRingServesNothing(t *testing.T) {
	d := newDriver(t, Disk{})
	d.offer(oneRange(6, ring.Stable, "a", ""))
	restored := oneRange(1_000_000, ring.Stable, "a", "")
	restored.Held = 5
	require.Empty(t, d.offer(restored))
	served, _ := d.Gate.Admit(&guard.Ticket{UID: "uid", Node: "a", Op: guard.Read, Version: restored.Epoch})
	require.Nil(t, served)
}

func TestCopiesAreBatchedAndLimited(t *testing.T) {
	const count = 3 * batchSize
	d := newDriver(t, Disk{})
	epoch := ring.Delta{Epoch: 2, Phase: ring.Transfer}
	for p := range count {
		epoch.Ranges = append(epoch.Ranges, ring.Range{
			Span: ring.PartitionSpan(p, count), Version: 2, Owners: []string{string("bc"[p%2])}, Next: []string{"a"}, Moving: true,
		})
	}
	batches := 0
	for jobs := d.offer(epoch); len(jobs) > 0; batches++ {
		require.LessOrEqual(t, len(jobs), 2)
		require.Zero(t, d.Report().Copied)
		jobs = append(jobs[1:], d.finish(jobs[0], nil)...)
	}
	require.Equal(t, 4, batches)
	require.EqualValues(t, 2, d.Report().Copied)
}

func TestAFailedCopyTriesAnotherSource(t *testing.T) {
	d := newDriver(t, Disk{})
	jobs := d.offer(oneRange(2, ring.Transfer, "b c d", "a c d"))
	jobs[0].Progress.Store(100)
	require.EqualValues(t, 100, d.Report().Progress)
	other := d.finish(jobs[0], errors.New("\x1b\xff"+strings.Repeat("é", lease.MaxError)))
	require.Equal(t, "d", other[0].Source.ID)
	require.EqualValues(t, 100, d.Report().Progress)
	require.Contains(t, d.Report().Error, "copy from b")
	require.NoError(t, ring.CheckText("error", d.Report().Error, lease.MaxError))
	d.finish(jobs[1], nil)
	d.finish(other[0], nil)
	require.Equal(t, lease.Report{Ack: 2, Copied: 2, Progress: 102}, d.Report())
}

// The simulation has no real concurrency, so this is what tests the one atomic step.
func TestNoRequestRunsUnderAVersionOnceTheNextIsAcknowledged(t *testing.T) {
	d := newDriver(t, Disk{})
	d.offer(oneRange(2, ring.Stable, "a", ""))
	var acked, late, admitted atomic.Uint64
	var callers sync.WaitGroup
	const last = 300
	for caller := range 3 {
		callers.Go(func() {
			for acked.Load() < last {
				ticket := guard.Ticket{UID: "uid", Node: "a", Key: strconv.Itoa(caller), Op: guard.Read, Version: max(2, acked.Load())}
				if served, _ := d.Gate.Admit(&ticket); served != nil {
					admitted.Add(1)
					runtime.Gosched()
					if acked.Load() > ticket.Version {
						late.Add(1)
					}
					d.Gate.Finish(served)
				}
				runtime.Gosched()
			}
		})
	}
	for epoch := uint64(3); epoch <= last; epoch++ {
		for before := admitted.Load(); admitted.Load() == before; {
			runtime.Gosched()
		}
		d.offer(oneRange(epoch, ring.Stable, "a", ""))
		for d.Report().Ack < epoch {
			runtime.Gosched()
			d.Next()
		}
		acked.Store(epoch)
	}
	callers.Wait()
	require.Zero(t, late.Load())
}
