package handoff

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/purge"
	"github.com/ringward/ringward/ring"
)

func (d *driver) admitRemove(version uint64) *Job {
	ticket := guard.Ticket{UID: "uid", Node: "a", Version: version}
	j, verdict := d.AdmitPurge(&ticket, &purge.Request{Action: purge.Remove, Spans: ring.Spans{ring.Everything}})
	require.NotNil(d, j, verdict.Reason)
	d.Next()
	return j
}

func TestARemovalWaitsForOlderRequestsAndHoldsNewOnes(t *testing.T) {
	d := newDriver(t, Disk{})
	d.offer(oneRange(2, ring.Stable, "a", ""))
	write := guard.Ticket{UID: "uid", Node: "a", Op: guard.Write, Version: 2}
	older, _ := d.Gate.Admit(&write)
	removal := d.admitRemove(2)
	require.False(t, d.MayPurge(removal))
	d.Gate.Finish(older)
	d.Next()
	require.True(t, d.MayPurge(removal))

	newer, _ := d.Gate.Admit(&write)
	require.Nil(t, newer)
	require.True(t, d.Gate.Explain(&write).Wait)
	d.finish(removal, nil)
	newer, _ = d.Gate.Admit(&write)
	require.NotNil(t, newer)
}

func TestARemovalWaitsForACancelledCopyAndCountsOnlyUnderItsVersion(t *testing.T) {
	d := newDriver(t, Disk{})
	copies := d.offer(oneRange(2, ring.Transfer, "b", "a"))
	d.offer(oneRange(4, ring.Stable, "a", ""))
	removal := d.admitRemove(4)
	require.False(t, d.MayPurge(removal))
	d.finish(copies[0], nil)
	require.True(t, d.MayPurge(removal))

	require.True(t, d.StillCounts(removal))
	d.offer(oneRange(5, ring.Announce, "a", "b"))
	require.False(t, d.StillCounts(removal))
}

// An exclusive owner would forward the write to the incoming node, whose copy would then lack the delete that outranks it.
func TestARemovalIsOffIfItsRangeBeginsToMoveWhileItWaits(t *testing.T) {
	d := newDriver(t, Disk{})
	d.offer(oneRange(2, ring.Stable, "a", ""))
	older, _ := d.Gate.Admit(&guard.Ticket{UID: "uid", Node: "a", Op: guard.Write, Version: 2})
	require.NotNil(t, older)
	removal := d.admitRemove(2)
	d.offer(oneRange(3, ring.Announce, "a", "b"))
	d.Gate.Finish(older)
	d.Next()
	require.False(t, d.MayPurge(removal))
}

func TestARangeThatMovesIsNotPurged(t *testing.T) {
	d := newDriver(t, Disk{})
	d.offer(oneRange(2, ring.Stable, "a", ""))
	require.Empty(t, d.rangesLed(d.assigned)[0].Obstacle)
	d.offer(oneRange(3, ring.Announce, "a", "b"))
	require.NotEmpty(t, d.rangesLed(d.assigned)[0].Obstacle)
}
