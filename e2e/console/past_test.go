package console_test

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"

	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

func TestTimelineShowsThePast(t *testing.T) {
	needBrowser(t)
	s := ringtest.Start(t)
	ringtest.Create(t, s.Admin, "cache", ringtest.Timed(0))
	first := ringtest.Run(t, s.Admin, "cache", ringtest.Join("old"))
	swap := ringtest.Join("new")
	swap.Leave = []string{"old"}
	swap.Reason = "disk failing"
	swapped := ringtest.Run(t, s.Admin, "cache", swap)
	last := swapped
	for i := range 60 { // more than the first page
		last = ringtest.Run(t, s.Admin, "cache", change.Batch{Update: []change.Member{{ID: "new", Fields: change.Fields{Addr: fmt.Sprintf("host:%d", i+1)}}}})
	}

	p := open(t, s.URL, "#ring=cache&key=user:42")
	p.see("#ends", fmt.Sprintf(" %d epochs now", last.Epoch))
	p.see("#route dl", "Owner new host:60")
	p.see("#route tbody", "new", "old")
	assert.Regexp(t, fmt.Sprintf(`^new .* old .* %d$`, first.Epoch), p.text("#route tbody"), "all the owners that the key has had")

	from, to := p.locate("#slider", 0.995), p.locate("#slider", 0)
	p.do(chromedp.DragAndDropXY(from.X, from.Y, to.X, to.Y))
	p.see("#headline", "In the past: epoch 1,")
	p.see("#route", "has no members in epoch 1")
	p.excuse("409")
	p.press(kb.ArrowRight)
	p.see("#headline", fmt.Sprintf("In the past: epoch %d,", first.Epoch))
	p.see("#route dl", "Owner old")
	p.see("#nodes", "old old.test:80")
	assert.NotContains(t, p.text("#nodes"), "new")
	p.press(kb.End)
	p.see("#headline", "Stable")

	p = open(t, s.URL, fmt.Sprintf("#ring=cache&epoch=%d", swapped.Epoch))
	p.see("#activity", "join new; leave old", "by 127.", "disk failing", "100% of all replicas were copied")
	p.screenshot("past")

	p.click(fmt.Sprintf(`#history a[aria-label="Epoch %d"]`, first.Epoch))
	p.see("#headline", fmt.Sprintf("epoch %d,", first.Epoch))
	p.click("[data-kind=rollback]")
	p.click("#preview")
	p.see("#plan", "old 0% 100%")
	p.press("it was the cable")
	p.click("#run")
	p.see("#headline", "Stable")
	p.see("#history", fmt.Sprintf("roll back to epoch %d", first.Epoch))
	p.see("#nodes", "old old.test:80 up")

	p.excuse("404")
	eval[string](p, `location.hash = "ring=cache&epoch=999"`)
	p.see("#verdict", "cannot be shown", "has no epoch 999")
}
