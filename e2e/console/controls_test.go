package console_test

import (
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringtest"
)

// runPlan waits for a plan with these words, and runs it.
func (p *page) runPlan(words ...string) {
	p.t.Helper()
	p.see("#plan", words...)
	p.fill("#propose [name=reason]", "maintenance")
	p.click("#run")
	p.until(`!document.querySelector("dialog[open]")`)
}

func TestCordonDrainAndUncordonByNodeAndZone(t *testing.T) {
	needBrowser(t)
	s := ringtest.Start(t)
	ringtest.Create(t, s.Admin, "cache", ringtest.Timed(0))
	ringtest.Run(t, s.Admin, "cache", inZones(ringtest.Join(ringtest.IDs(4)...)))
	p := open(t, s.URL, "")

	p.tabTo("[data-action=maintain][data-node=n2]")
	p.press(kb.Enter)
	p.see("#stoppable", "No: it cannot stop now.")
	p.tabTo("[data-step=cordon]")
	p.press(kb.Enter)
	p.runPlan("n2 is cordoned")
	p.see("#nodes [data-key=n2]", "cordoned")

	p.click("[data-zone=eu-west-1a]")
	p.click("[data-step=drain]")
	p.runPlan("n1 25% 0%", "n4 25% 0%")
	p.see("#nodes [data-key=n4]", "drained")
	p.click("[data-zone=eu-west-1a]")
	p.see("#maintain", "2 nodes: 2 up, 2 cordoned, 2 drained", "Yes: it can stop now.")
	p.until(`%s === "Uncordon…"`, visibleText("#maintain-steps button"))
	p.click("[data-step=uncordon]")
	p.runPlan("n1 0%")
	p.see("#nodes [data-key=n1]", "up")
}

func TestSettingsPauseAndRepairDuringAMove(t *testing.T) {
	needBrowser(t)
	f := startFleet(t, ringtest.IDs(3)...)
	granted, err := f.Admin.Grant(ringtest.Context(t), "store", "n4", lease.Claim{Storage: "disk of n4", Repairs: true}, 0)
	require.NoError(t, err)
	f.leases["n4"] = granted.ID
	p := open(t, f.URL, "")
	p.click("#outside button")
	p.fill("[name=addr]", "n4.test:80"+kb.Enter)
	p.runPlan("n4 joins")
	f.acknowledge(ring.Announce)
	f.acknowledge(ring.Transfer)
	p.see("#verdict", "Moving", "0% done")

	p.click("[data-action=settings]")
	p.allNamed()
	p.click("#settings-preview")
	p.see("#settings-error", "No setting has been changed.")
	p.excuse("422")
	p.fill("[name=copy_rate]", "50Mb"+kb.Enter)
	p.see("#propose", "may mean bits")
	assert.Regexp(t, `^"50Mb" `, p.text("#propose-error"))
	p.press(kb.Escape)
	// Somebody else sets what this form leaves alone.
	ringtest.Run(t, f.Admin, "store", change.Batch{Settings: &change.Tuning{Pacing: change.Pacing{RepairEvery: new(ring.Duration(time.Hour))}}})
	p.fill("[name=max_moving]", "5")
	p.fill("[name=copy_rate]", "50MB"+kb.Enter)
	p.runPlan("copy_rate", "max_moving")
	p.see("#verdict", "Each node is held to 50 MB/s.")

	p.click("[data-action=pause]")
	p.runPlan("Pauses the ring")
	p.see("#verdict", "The ring is paused")
	r, err := f.Admin.Ring(ringtest.Context(t), "store")
	require.NoError(t, err)
	assert.Equal(t, ring.Pace{CopyRate: 50e6, MaxMoving: 0.05, RepairEvery: ring.Duration(time.Hour), Paused: true}, r.Pace)
	p.click("[data-action=unpause]")
	p.runPlan("start waves again")
	p.see("#controls", "Pause…")

	// Only n4 takes part in a repair, and it never reports.
	p.click("#repair button")
	p.click("#confirm-run")
	p.see("#verdict", "Repair 1 is running: 0% compared.")
	p.see("#repair", "n1 takes no part in repair")
	p.click("[data-action=abort-repair]")
	p.click("#confirm-run")
	p.see("#repair", "aborted")
}
