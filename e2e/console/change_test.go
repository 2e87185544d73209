package console_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

func TestPreviewRunAndAbort(t *testing.T) {
	needBrowser(t)
	s := ringtest.Start(t)
	ringtest.Create(t, s.Admin, "cache", ringtest.Timed(10*ringtest.Patience), "a", "b", "c")
	p := open(t, s.URL, "")
	p.click("#controls button")
	p.fill("[name=newcomer]", "d")
	p.fill("[name=addr]", "d.test:80")
	assert.Zero(t, p.count("#run"), "nothing runs without a preview")
	p.click("#preview")
	p.see("#plan", "Moves 25.0% of all replicas", "d 0% 25%")
	p.fill("[name=weight]", "3")
	assert.Zero(t, p.count("#run"), "nor after an edit")
	p.click("#preview")
	p.see("#plan", "d 0% 50%")
	p.click("#run")
	p.until(`document.activeElement.matches("[name=reason]:invalid")`)
	p.press("for the sale")
	p.screenshot("plan")
	assert.Equal(t, "join a, b, c", latestChange(t, s.Admin, "cache").Summary, "a preview stores nothing")

	// A new address makes an epoch, and no difference to the plan.
	ringtest.Run(t, s.Admin, "cache", change.Batch{Update: []change.Member{{ID: "a", Fields: change.Fields{Addr: "moved:80"}}}})
	p.click("#run")
	p.see("#headline", "Moving 50% of the keys: join d")
	assert.Equal(t, "for the sale", latestChange(t, s.Admin, "cache").Reason)

	p.click("[data-action=abort]")
	p.see("#abort", "join d")
	assert.Equal(t, change.Running, latestChange(t, s.Admin, "cache").State)
	p.click("#abort-confirm")
	p.see("#activity", "aborted join d")
	p.see("#verdict", "All 3 nodes are up")
	assert.Equal(t, change.Aborted, latestChange(t, s.Admin, "cache").State)
}

func TestReweightRebalanceAndLeave(t *testing.T) {
	needBrowser(t)
	s := ringtest.Start(t)
	ringtest.Create(t, s.Admin, "cache", ringtest.Timed(0), "a", "b")
	p := open(t, s.URL, "")
	run := func(plan, reason string) {
		p.click("#preview")
		p.see("#plan", plan)
		p.fill("[name=reason]", reason)
		p.click("#run")
		p.until(`!document.querySelector("#propose").open`)
		p.see("#activity li:first-child", "done", reason)
		p.see("#headline", "Stable")
	}
	p.click("[data-member=a]")
	p.fill("[name=weight]", "3")
	run("a 50% 75%", "bigger machine")
	p.see("#nodes", "a a.test:80 up 3 75% 75%")

	p.click("#controls button")
	p.fill("[name=kind]", "Reb")
	p.click("#preview")
	p.see("#plan", "Nothing to do")

	p.excuse("422")
	p.fill("[name=kind]", "Joi")
	p.fill("[name=newcomer]", "..")
	p.fill("[name=addr]", "x")
	p.click("#preview")
	p.see("#propose-error", "choose another")
	p.fill("[name=kind]", "Rem")
	p.fill("[name=member]", "b")
	run("b 25% 0%", "retired")
	p.see("#verdict", "The node is up")
}

func TestForceAsksFirst(t *testing.T) {
	needBrowser(t)
	f := startFleet(t, ringtest.IDs(4)...)
	f.stop("n1", "n2")
	p := open(t, f.URL, "")
	p.see("#census", "2 of 4 nodes up")
	p.click("[data-member=n1]")
	p.click("[name=force]")
	p.click("#preview")
	p.see("#plan", "At risk: the data of 50.0% of the keys", "First hash")
	p.press("rack lost")
	p.screenshot("force")
	p.click("#run")
	p.until(`document.activeElement.matches("[name=consent]:invalid")`)
	assert.NotContains(t, latestChange(t, f.Admin, "store").Summary, "leave")

	p.press(" ")
	p.click("#run")
	p.see("#activity", "leave n1; forced")

	// The transition now waits for nodes that acknowledge nothing. Another change can still be asked for.
	p.see("[aria-current=step]", "announce")
	p.click("[data-member=n2]")
	p.click("#preview")
	p.see("#plan", "would be queued")
	p.press("same rack")
	p.click("#run")
	p.see("#activity", "leave n2", "same rack")
}
