package console_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
	"github.com/ringward/ringward/server"
)

// goTo changes the view, as a link would.
func (p *page) goTo(view string) { eval[string](p, "location.hash = %q", view) }

func (p *page) goBack() { eval[int](p, "history.back() ?? 0") }

func TestNothingIsShownUnderAnotherName(t *testing.T) {
	needBrowser(t)
	s := ringtest.Start(t)
	ringtest.Create(t, s.Admin, "cache", ringtest.Timed(0), "first")
	ringtest.Run(t, s.Admin, "cache", ringtest.Join("second"))
	ringtest.Create(t, s.Admin, "other", ringtest.Timed(0), "stranger")
	front := startProxy(t, s.URL)
	p := open(t, front.URL, "#ring=cache&key=one&node=first")
	p.see("#route", "Key one Owner")
	p.until(`document.querySelector("#ring path.chosen")`)

	p.excuse("502")
	front.serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
	p.see("#contact", "Out of contact")

	p.goTo("ring=cache&key=two&node=second")
	p.see("#route", "not been fetched")
	assert.NotContains(t, p.text("#route"), "Owner")
	assert.Zero(t, p.count("#ring path.chosen"), "those are the ranges of first")

	p.goTo("ring=cache&epoch=2")
	p.see("#moment", "Epoch 2 has not been fetched")
	assert.NotContains(t, p.text("#ring-page"), "second")

	p.set("#rings", "other")
	p.until(`!document.querySelector("#ring-page").checkVisibility()`)
	assert.NotContains(t, p.text("body"), "What you see is from")
	assert.NotContains(t, p.text("body"), "first")

	front.serve(front.forward)
	p.see("#nodes", "stranger")
}

func TestSmallThingsSayWhatIsSo(t *testing.T) {
	needBrowser(t)
	s := ringtest.Start(t)
	ringtest.Create(t, s.Admin, "cache", ringtest.Timed(0), "a", "b", "c", "e")
	ringtest.Create(t, s.Admin, "moving", ringtest.Timed(time.Hour), "a", "b", "c", "d")
	_, err := s.Admin.Submit(ringtest.Context(t), "moving", ringtest.Join("e"), 0)
	require.NoError(t, err)
	p := open(t, s.URL, "#ring=moving")

	// What is planned is not called copied, and a wait is in local time.
	p.see("#activity", "20% of all replicas to copy", "overlap of 1h0m0s is running, until ", "0% done, about 1h59m")
	assert.NotRegexp(t, `\d{4}-\d\d-\d\dT`, p.text("#ring-page"))

	// Back takes a dialog and the search text along.
	p.goTo("ring=cache")
	p.fill("#key", "user:42 "+kb.Enter)
	p.see("#route", `Key "user:42␣" Owner`)
	p.goBack()
	p.until(`document.querySelector("#key").value === ""`)
	p.click("#controls [data-kind=join]")
	p.see("#propose-title", "cache")
	p.goBack()
	p.untilDialogsClose()

	// The form: Edit's weight stays out of Join, and spaces are no address and no reason.
	p.goTo("ring=cache")
	p.see("#history", "join a, b, c, e")
	p.click("[data-kind=reweight][data-member=a]")
	p.until(`document.querySelector("[name=weight]").value === "1"`)
	p.set("[name=kind]", "join")
	assert.Empty(t, eval[string](p, `document.querySelector("[name=weight]").value`))
	p.set("[name=newcomer]", "f")
	p.set("[name=addr]", "  ")
	p.click("#preview")
	p.until(`document.activeElement.matches("[name=addr]:invalid")`)
	p.set("[name=addr]", "f.test:80")
	p.click("#preview")
	p.see("#plan", "f joins at")
	p.set("[name=reason]", "  ")
	p.click("#run")
	p.until(`document.querySelector("[name=reason]:invalid")`)
	p.seeOne("#run")
	p.press(kb.Escape)

	ringtest.Run(t, s.Admin, "cache", change.Batch{Update: []change.Member{{ID: "e", Fields: change.Fields{Up: new(false)}}}})
	p.see("#history", "mark e down")
}

func TestThePastIsToldExactly(t *testing.T) {
	needBrowser(t)
	s := ringtest.Start(t, func(c *server.Config) { c.Coordinator.KeepEpochs = 20 })
	ringtest.Create(t, s.Admin, "cache", ringtest.Timed(0), "a")
	handOver := ringtest.Run(t, s.Admin, "cache", ringtest.Join("b"))
	second := handOver.Ended.Truncate(time.Second)
	p := open(t, s.URL, "#ring=cache&key=k")
	jumpTo := func(at time.Time) {
		p.set("#jump-time", at.Local().Format("2006-01-02T15:04:05"))
		p.click("#jump button")
	}
	objects := func(words string) {
		p.until(`document.querySelector("#jump-time").validationMessage.includes(%q)`, words)
	}
	ringtest.Eventually(t, "that second to end", func() bool { return time.Since(second) > time.Second })
	last := ringtest.Run(t, s.Admin, "cache", ringtest.Join("c"))
	p.see("#moment", fmt.Sprintf("Now, epoch %d,", last.Epoch))

	// A second stands for its end, as in lookup --at.
	jumpTo(second)
	p.see("#headline", fmt.Sprintf("epoch %d,", handOver.Epoch))
	jumpTo(time.Now().Add(time.Hour))
	objects("has not come yet")
	jumpTo(second.Add(-time.Hour))
	objects("does not go back")

	p.goTo("ring=cache&key=k")
	p.locate("#route tbody", 0)
	assert.NotContains(t, p.text("#route"), "at least")
	var port int
	ringtest.Eventually(t, "the history to be trimmed", func() bool {
		port++
		ringtest.Run(t, s.Admin, "cache", change.Batch{Update: []change.Member{{ID: "a", Fields: change.Fields{Addr: fmt.Sprint("moved:", port)}}}})
		return port > 50 && strings.Contains(p.text("#route tbody"), "at least since")
	})
}
