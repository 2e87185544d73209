package handoff

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
)

// stall lets these copies wait for data until they stall, and returns the jobs that the core starts.
func (d *driver) stall(jobs ...*Job) []*Job {
	for _, j := range jobs {
		j.AwaitSource(d.time)
	}
	return d.pass(d.stallLimit())
}

// manyBatches returns a transfer to node a. Its ranges take turns with these owners.
func manyBatches(owners ...string) ring.Delta {
	const count = 8 * batchSize
	epoch := ring.Delta{Epoch: 2, Phase: ring.Transfer}
	for p := range count {
		old := strings.Fields(owners[p%len(owners)])
		next := append([]string{"a"}, old[1:]...)
		epoch.Ranges = append(epoch.Ranges, ring.Range{Span: ring.PartitionSpan(p, count), Version: 2, Owners: old, Next: next, Moving: true})
	}
	return epoch
}

func TestOnlyTheFirstFewFailuresKeepTheirProgress(t *testing.T) {
	d := newDriver(t, Disk{})
	jobs := d.offer(oneRange(2, ring.Transfer, "b", "a"))
	var counts []uint64
	for _, done := range []uint64{0, 0, 0, 10, 10, 10, 10, 10} {
		jobs[0].Progress.Store(done)
		d.finish(jobs[0], errors.New("reset"))
		counts = append(counts, d.Report().Progress)
		d.time += longestPause
		jobs, _ = d.Next()
	}
	require.Equal(t, []uint64{0, 0, 0, 10, 20, 30, 30, 30}, counts)
}

func TestAStalledCopyGoesOnUntilOthersHaveMadeItRedundant(t *testing.T) {
	d := newDriver(t, Disk{})
	jobs := d.offer(oneRange(2, ring.Transfer, "b c d", "a c d"))
	jobs[0].Progress.Store(100)
	spare := d.stall(jobs[0])
	require.Equal(t, "d", spare[0].Source.ID)
	require.Equal(t, "b", d.Report().Stalled)

	d.Finished(jobs[1], nil)
	_, cancelled := d.Next()
	require.Empty(t, cancelled, "one complete copy is not enough")
	d.Finished(spare[0], nil)
	_, cancelled = d.Next()
	require.Equal(t, jobs[:1], cancelled)
	require.Zero(t, d.Report().Copied, "an Import still runs")
	d.finish(jobs[0], errors.New("cancelled"))
	require.Equal(t, lease.Report{Ack: 2, Copied: 2, Progress: 102}, d.Report())
}

func TestAStalledCopyThatResumesCounts(t *testing.T) {
	d := newDriver(t, Disk{})
	jobs := d.offer(oneRange(2, ring.Transfer, "b c d", "a c d"))
	spare := d.stall(jobs[0])
	jobs[0].StopAwaitingSource()
	d.finish(jobs[1], nil)
	require.Empty(t, d.Report().Stalled)
	d.finish(jobs[0], nil)
	d.finish(spare[0], errors.New("cancelled"))
	require.EqualValues(t, 2, d.Report().Copied)
}

func TestASourceThatHasStalledIsAskedLast(t *testing.T) {
	d := newDriver(t, Disk{})
	jobs := d.offer(manyBatches("b c d", "c b d"))
	hung := jobs[0]
	jobs = append(jobs[1:], d.stall(hung)...)
	for len(jobs) > 0 {
		require.NotEqual(t, hung.Source.ID, jobs[0].Source.ID)
		jobs = append(jobs[1:], d.finish(jobs[0], nil)...)
		if hung.obsolete && slices.Contains(d.jobs, hung) {
			jobs = append(jobs, d.finish(hung, errors.New("cancelled"))...)
		}
	}
	require.EqualValues(t, 2, d.Report().Copied)
}

func TestSlowSourcesDoNotLiftTheLimitOnCopies(t *testing.T) {
	for most, epoch := range map[int]ring.Delta{2: manyBatches("b", "c", "d"), 4: manyBatches("b c d", "c b d")} {
		d := newDriver(t, Disk{})
		running := 0
		for jobs := d.offer(epoch); len(jobs) > 0; jobs = d.stall(jobs...) {
			running += len(jobs)
		}
		require.Equal(t, most, running)
	}
}

func TestACancelledExportHoldsUpOnlyWhatWouldDeleteItsRange(t *testing.T) {
	d := newDriver(t, Disk{})
	d.offer(oneRange(2, ring.Transfer, "a b c", "d b c"))
	export, _ := d.Export(&guard.Ticket{UID: "uid", Node: "a", Version: 2}, ring.Spans{ring.Everything})
	d.offer(oneRange(3, ring.Cutover, "a b c", "d b c"))
	require.EqualValues(t, 3, d.Report().Ack)

	d.offer(oneRange(4, ring.Stable, "d b c", ""))
	require.Empty(t, d.offer(oneRange(5, ring.Announce, "d b c", "a b c")))
	d.stall()
	require.EqualValues(t, 4, d.Report().Ack)
	require.Contains(t, d.Report().Error, "its export was cancelled, and has not returned")
	require.Equal(t, Clear, d.finish(export, errors.New("cancelled"))[0].Kind)
	require.Empty(t, d.Report().Error)
}

func TestAStalledSourceIsAskedLastInLaterWavesToo(t *testing.T) {
	d := newDriver(t, Disk{})
	sourcesOfWave := func(epoch uint64) (ids []string) {
		d.offer(oneRange(epoch, ring.Stable, "b c d", ""))
		for _, j := range slices.Clone(d.jobs) {
			d.finish(j, errors.New("cancelled"))
		}
		for _, j := range d.offer(oneRange(epoch+1, ring.Transfer, "b c d", "a c d")) {
			ids = append(ids, j.Source.ID)
		}
		return ids
	}
	require.Equal(t, []string{"b", "c"}, sourcesOfWave(2))
	d.stall(d.jobs[0])
	require.Equal(t, []string{"c", "d"}, sourcesOfWave(4))
	d.time += time.Hour
	require.Equal(t, []string{"b", "c"}, sourcesOfWave(6))
}
