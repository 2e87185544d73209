package handoff

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
)

var defaultTTL = time.Duration(ring.Defaults().LeaseTTL)

// pass lets time go by, and calls the core whenever it asks for that.
func (d *driver) pass(length time.Duration) (started []*Job) {
	end := d.time + length
	for d.time < end {
		wake := d.Wake()
		if wake == 0 || wake > end {
			wake = end
		}
		d.time = wake
		jobs, _ := d.Next()
		started = append(started, jobs...)
	}
	return started
}

func TestAStoreThatHangsBlocksItsPhase(t *testing.T) {
	for phase, method := range map[ring.Phase]string{ring.Announce: "Delete", ring.Transfer: "Import"} {
		d := newDriver(t, Disk{})
		j := d.offer(oneRange(2, phase, "b", "a"))[0]
		for range 4 {
			d.pass(defaultTTL / 2)
			j.Progress.Add(1)
		}
		require.Zero(t, d.Report().Blocked, "a slow store does not hang")
		d.pass(defaultTTL * 5 / 4)
		require.EqualValues(t, 2, d.Report().Blocked)
		require.Equal(t, "its store's "+method+" has made no progress for 5s", d.Report().Error)

		d.offer(oneRange(3, ring.Stable, "b", ""))
		require.Zero(t, d.Report().Blocked)
		d.pass(defaultTTL)
		d.offer(oneRange(4, ring.Announce, "b", "a"))
		require.EqualValues(t, 4, d.Report().Blocked, "a call that still hangs blocks the next wave at once")
	}
}

func TestAStoreThatOnlyShowsNoProgressGetsLongerEachTime(t *testing.T) {
	d := newDriver(t, Disk{})
	for try := range uint64(3) {
		epoch := 2 + 2*try
		clearing := d.offer(oneRange(epoch, ring.Announce, "b", "a"))[0]
		d.pass(defaultTTL<<try - time.Second)
		require.Zero(t, d.Report().Blocked)
		d.pass(2 * time.Second)
		require.Equal(t, epoch, d.Report().Blocked)
		d.offer(oneRange(epoch+1, ring.Stable, "b", ""))
		d.finish(clearing, context.Canceled)
	}
}

func TestASilentSourceIsNotHeldAgainstTheStore(t *testing.T) {
	d := newDriver(t, Disk{})
	d.offer(oneRange(2, ring.Transfer, "b", "a"))[0].AwaitSource(d.time)
	d.pass(3 * defaultTTL)
	require.Zero(t, d.Report().Blocked)
	require.Equal(t, "b", d.Report().Stalled)
}

func TestANodeThatCannotBeReachedBlocksItsPhase(t *testing.T) {
	d := newDriver(t, Disk{})
	jobs := d.offer(oneRange(2, ring.Transfer, "b", "a"))
	require.True(t, jobs[0].IsIncoming())
	for began := d.time; d.time < began+defaultTTL; jobs = d.pass(longestPause) {
		require.Zero(t, d.Report().Blocked)
		d.finish(jobs[0], fmt.Errorf("%w at a", ErrUnreachable))
	}
	require.EqualValues(t, 2, d.Report().Blocked)
	require.Equal(t, "copy from b: this node cannot be reached at a", d.Report().Error)
	d.finish(jobs[0], nil)
	require.Zero(t, d.Report().Blocked)
}
