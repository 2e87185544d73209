package handoff

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
)

// The grant was on its way when the node was stopped.
func TestAStoppingNodeHasNotCaughtUpUnderANewLease(t *testing.T) {
	d := newDriver(t, Disk{})
	d.setUpRepair(&RepairConfig{Memory: 16})
	d.offer(oneRange(1, ring.Stable, "a", ""))
	require.True(t, d.Report().CaughtUp)

	_, first := d.Call()
	d.Ended(first)
	d.Stop()
	d.Granted(d.time, &wire.Lease{TTL: ring.Duration(time.Second), Duties: lease.Duties{Epoch: 1}})
	d.Next()
	require.False(t, d.Report().CaughtUp)
}
