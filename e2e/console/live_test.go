package console_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringtest"
)

func TestPageFollowsTheServerWithoutAReload(t *testing.T) {
	needBrowser(t)
	s := ringtest.Start(t)
	p := open(t, s.URL, "")
	p.see("#welcome", "No rings yet", "ringward ring create", s.URL)
	p.screenshot("empty")

	ringtest.Create(t, s.Admin, "cache", ringtest.Timed(0))
	p.see("#ring-page", "This ring has no nodes yet", "ringward join cache")
	ringtest.Run(t, s.Admin, "cache", ringtest.Join("a"))
	p.see("#nodes", "a a.test:80 up 1 100% 100%")
	ringtest.Run(t, s.Admin, "cache", ringtest.Join("b"))
	p.see("#nodes", "a a.test:80 up 1 50% 50%", "b b.test:80 up 1 50% 50%")
	p.see("#headline", "Stable")

	p.excuse("net::ERR_", "503")
	s.Stop()
	p.see("#contact", "Out of contact")
	p.see("#outage", "What you see is from")
	assert.Zero(t, p.count("[data-action=propose]"))
	p.screenshot("outage")
	s.Restart()
	ringtest.Run(t, s.Admin, "cache", ringtest.Join("c"))
	p.see("#nodes", "c c.test:80")
	p.see("#contact", "Live")

	p.excuse("404")
	require.NoError(t, s.Admin.DeleteRing(ringtest.Context(t), "cache", true))
	ringtest.Create(t, s.Admin, "cache", ringtest.Timed(0), "z")
	p.see("#history", "join z")
	assert.NotContains(t, p.text("#ring-page"), "join b", "the history of the ring that was deleted")

	loads := slices.DeleteFunc(p.requested(), func(url string) bool { return !strings.HasSuffix(url, "/main.js") })
	assert.Len(t, loads, 1)
}

func TestPageSaysWhatMovesAndWhyItWaits(t *testing.T) {
	needBrowser(t)
	f := startFleet(t, ringtest.IDs(6)...)
	p := open(t, f.URL, "#ring=store&key=user:42")
	p.see("#verdict", "Stable", "All 6 nodes are up")
	p.screenshot("stable")

	join := inZones(ringtest.Join("n7"))
	join.Reason = "more room for the sale"
	_, err := f.Admin.Submit(ringtest.Context(t), "store", join, 0)
	require.NoError(t, err)
	p.see("#verdict", "join n7", "holds no lease") // a pending change makes no epoch

	f.grant("n7")
	f.acknowledge(ring.Announce)
	epoch := f.acknowledge(ring.Transfer)
	f.report("n7", lease.Report{Ack: epoch, Progress: 30, Total: 120, Bytes: 1_234_567})
	p.see("#activity", "node n7 has not finished copying (25% done)", "25% done, 1.2 MB copied", "more room for the sale", "n1 → n7", "n4 → n7")
	p.see("[aria-current=step]", "transfer")
	p.see("#headline", "Moving replicas of 33.3% of the keys: join n7")
	p.see("#nodes", "joining 1 0% → 33.3% 33.3%")
	p.seeOne("#ring path.moving")
	p.seeOne(`[role=progressbar][aria-valuenow="25"] rect.moving[width="25.0%"]`)
	p.screenshot("moving")

	f.stop("n2", "n3")
	f.report("n7", lease.Report{Ack: epoch, Progress: 30, Total: 120, Error: "connection refused"})
	p.see("#verdict", "Held up in transfer: join n7", "Node n2 is down")
	p.see("#served", "Nodes n2, n3 are down.")
	p.see("#activity", "connection refused")
	p.seeOne("#ring path.down")
	p.colorScheme("dark")
	assert.Equal(t, "rgb(14, 18, 24)", eval[string](p, "getComputedStyle(document.body).backgroundColor"))
	p.screenshot("stuck-dark")

	p.colorScheme("light")
	p.do(chromedp.EmulateViewport(360, 740))
	assert.Equal(t, 360, eval[int](p, "document.documentElement.scrollWidth"), "a phone need not scroll sideways")
	p.screenshot("narrow")
}

func TestShortOfReplicas(t *testing.T) {
	needBrowser(t)
	p := open(t, startFleet(t, "a", "b").URL, "")
	p.see("#served.warn", "100.0% of them lack a replica", "Join more nodes")
}

func TestLargeRingStaysLegible(t *testing.T) {
	needBrowser(t)
	s := ringtest.Start(t)
	settings := ringtest.Timed(ringtest.Patience * 10)
	settings.Placement = ring.Tokens
	ringtest.Create(t, s.Admin, "big", settings)
	ringtest.Run(t, s.Admin, "big", inZones(ringtest.Join(ringtest.IDs(1000)...)))
	ringtest.Run(t, s.Admin, "big", change.Batch{Update: []change.Member{{ID: "n777", Fields: change.Fields{Up: new(false)}}}})
	_, err := s.Admin.Submit(ringtest.Context(t), "big", inZones(ringtest.Join("extra1", "extra2")), 0)
	require.NoError(t, err)

	p := open(t, s.URL, "")
	p.excuse("429") // on a slow machine its requests wait too long for each other, and it asks again
	p.see("#headline", "Moving")
	p.see("#ring", "256,")
	p.see("#nodes", "n777 eu-west-1c down", "extra1", "Show all 1,002 nodes")
	assert.Less(t, eval[int](p, `document.querySelectorAll("*").length`), 1500)
	assert.Less(t, eval[int](p, `Math.max(...performance.getEntriesByType("resource").map(r => r.decodedBodySize))`), 500_000)
	p.screenshot("large")

	p.fill("#filter", "n512")
	p.until(`document.querySelectorAll("#nodes tr[data-key]").length === 1`)
	p.click("#nodes a.id")
	p.until(`document.querySelector("#ring path.chosen")`)
	p.screenshot("large-chosen")
}
