package console_test

import (
	"net/http"
	"strings"
	"testing"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ringtest"
)

// setHidden minimises the window, or brings it back.
func (p *page) setHidden(hidden bool) {
	p.t.Helper()
	window, err := chromedp.Call(p.ctx, cdpbrowser.GetWindowForTarget, cdpbrowser.GetWindowForTargetParams{})
	require.NoError(p.t, err)
	bounds := &cdpbrowser.Bounds{WindowState: cdpbrowser.WindowStateNormal}
	if hidden {
		bounds.WindowState = cdpbrowser.WindowStateMinimized
	}
	_, err = chromedp.Call(p.ctx, cdpbrowser.SetWindowBounds, cdpbrowser.SetWindowBoundsParams{WindowID: window.WindowID, Bounds: bounds})
	require.NoError(p.t, err)
	p.until("document.hidden === %t", hidden)
}

// stall holds the requests whose path has these words, until goOn is called.
func (p *proxy) stall(t *testing.T, words string) (goOn func()) {
	released := make(chan struct{})
	p.intercept(func(r *http.Request) bool { return strings.Contains(r.URL.Path, words) }, func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-released:
			p.forward.ServeHTTP(w, r)
		case <-t.Context().Done():
		}
	})
	return func() { close(released) }
}

func TestAnOldAnswerDoesNotPassForThePresent(t *testing.T) {
	needBrowser(t)
	front := startProxy(t, startFleet(t, ringtest.IDs(3)...).URL)
	p := open(t, front.URL, "")

	// An answer that comes late moves no button.
	goOn := front.stall(t, "/stoppable")
	p.click("[data-action=maintain][data-node=n1]")
	drain := p.locate("[data-step=drain]", 0.5)
	goOn()
	p.see("#stoppable", "Yes: it can stop now.")
	assert.Equal(t, drain, p.locate("[data-step=drain]", 0.5))

	// Only this one question goes unanswered, so the rest of the page is live.
	goOn = front.stall(t, "/stoppable")
	p.see("#stoppable", "It is not known whether it can stop.", "slow to answer")
	goOn()
	p.see("#stoppable", "Yes: it can stop now.")
	p.press(kb.Escape)

	// A page that is loaded in the background fetches once, and then no more.
	p.setHidden(true)
	p.do(chromedp.Reload())
	p.until(`document.querySelector("#headline").textContent === "Stable"`)
	assert.Equal(t, "store · Ringward", eval[string](p, "document.title"))

	// It is looked at an hour later, when the server hangs.
	goOn = front.stall(t, "/v1/")
	eval[bool](p, "(now => Boolean(Date.now = () => now() + 3_600_000))(Date.now)")
	p.setHidden(false)
	p.see("#outage", "This page has been asleep")
	p.see("#served-title", "It is not known whether keys are served.")
	goOn()
	p.see("#served.good", "Every key is served.")
	p.until(`document.title === "Stable · store · Ringward"`)
}
