package console_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringtest"
)

// carryOut has every node do its part until a change has ended, which must be as done.
func (f *fleet) carryOut(id uint64) {
	f.t.Helper()
	var status change.Status
	ringtest.Eventually(f.t, "the change to end", func() bool {
		r, err := f.Admin.Ring(f.t.Context(), "store")
		require.NoError(f.t, err)
		report := lease.Report{Ack: r.Epoch}
		if r.Phase == ring.Transfer {
			report.Copied = r.Epoch
		}
		for node := range f.leases {
			f.report(node, report)
		}
		status, err = f.Admin.Change(f.t.Context(), "store", id, 0)
		require.NoError(f.t, err)
		return status.State.Ended()
	})
	require.Equal(f.t, change.Done, status.State, status.Error)
}

// run presses Run, and returns the id of the change.
func (f *fleet) run(p *page) uint64 {
	f.t.Helper()
	p.click("#run")
	p.untilDialogsClose()
	return latestChange(f.t, f.Admin, "store").ID
}

func TestAChangeThatMustWaitSurvives(t *testing.T) {
	needBrowser(t)
	f := startFleet(t, ringtest.IDs(3)...)
	p := open(t, f.URL, "")

	// Two joins wait for their nodes, which start in the other order.
	p.previewJoin("n4")
	first := f.run(p)
	p.previewJoin("n5")
	second := f.run(p)
	f.grant("n5")
	f.carryOut(second)
	f.grant("n4")
	f.carryOut(first)

	// A removal waits for a held ring to be resumed.
	f.stop("n5")
	p.see("[data-key=n5]", "down")
	ringtest.Create(t, f.Admin, "store", change.Settings{Tuning: longLeases})
	p.excuse("net::ERR_", "503")
	f.restore(f.backUp())
	f.grant(ringtest.IDs(4)...)
	p.locate("[data-kind=resume]", 0)
	p.preview("leave", "member", "n5")
	p.see("#plan", "is held until every node is back")
	leave := f.run(p)
	ringtest.Run(t, f.Admin, "store", change.Batch{Resume: true})
	f.carryOut(leave)
}

func TestAPlanThatNoLongerHoldsDoesNotRun(t *testing.T) {
	needBrowser(t)
	s := ringtest.Start(t)
	ringtest.Create(t, s.Admin, "cache", ringtest.Timed(0), "a", "b")
	p := open(t, s.URL, "")
	p.excuse("409", "404")
	p.preview("leave", "member", "a")
	ringtest.Run(t, s.Admin, "cache", change.Batch{Leave: []string{"b"}})
	p.click("#run")
	p.see("#propose-error", "what its plan did not show")
	p.see("#plan", "Leaves the ring with no members")
	assert.Equal(t, "leave b", latestChange(t, s.Admin, "cache").Summary)

	// The new ring is just like the old one, but for its uid.
	require.NoError(t, s.Admin.DeleteRing(ringtest.Context(t), "cache", true))
	ringtest.Create(t, s.Admin, "cache", ringtest.Timed(0), "a")
	p.click("#run")
	p.see("#propose-error", "deleted and made again")
	assert.Zero(t, p.count("#run"))
	assert.Equal(t, "join a", latestChange(t, s.Admin, "cache").Summary)
}
