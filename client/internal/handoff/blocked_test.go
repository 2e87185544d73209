package handoff

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
)

func TestAStoreIsBlockedOnlyIfWritesWaitAndItDoesNothing(t *testing.T) {
	ttl := time.Duration(ring.Defaults().LeaseTTL)
	for what, test := range map[string]struct {
		// each runs every half lease, with a forwarded write waiting before and after.
		each    func(d *driver, copying *Job)
		blocked uint64
	}{
		"nothing happens": {each: func(*driver, *Job) {}, blocked: 2},
		"callers give up and write again": {blocked: 2, each: func(d *driver, _ *Job) {
			d.Forwards.End(context.Canceled)
			d.Forwards.Begin()
		}},
		"writes are stored slowly": {each: func(d *driver, _ *Job) {
			d.Forwards.End(nil)
			d.Forwards.Begin()
		}},
		"the copy goes on": {each: func(_ *driver, copying *Job) { copying.Progress.Add(1) }},
	} {
		t.Run(what, func(t *testing.T) {
			d := newDriver(t, Disk{})
			d.settings.Handoff = ring.Exclusive
			d.settings.Replicas = 1
			copying := d.offer(oneRange(2, ring.Transfer, "b", "a"))[0]
			copying.AwaitSource(d.time)
			runFor := func(length time.Duration) {
				for end := d.time + length; d.time < end; d.Next() {
					d.time = d.Wake()
				}
			}
			runFor(2 * ttl)
			d.Forwards.Begin()
			runFor(ttl / 2)
			require.Zero(t, d.Report().Blocked, "the time without writes does not count")
			for range 4 {
				test.each(d, copying)
				runFor(ttl / 2)
			}
			require.Equal(t, test.blocked, d.Report().Blocked)

			d.offer(oneRange(3, ring.Stable, "b", ""))
			require.Zero(t, d.Report().Blocked)
		})
	}
}
