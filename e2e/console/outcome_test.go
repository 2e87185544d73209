package console_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

// isWrite holds for a request that changes something.
func isWrite(r *http.Request) bool {
	return r.Method == http.MethodPost && !r.URL.Query().Has("dry_run")
}

// preview opens the dialog, chooses a kind of change, fills in fields by name, and previews that.
func (p *page) preview(kind string, namesAndValues ...string) {
	p.t.Helper()
	p.click("#controls [data-kind=join]")
	p.set("[name=kind]", kind)
	for i := 0; i < len(namesAndValues); i += 2 {
		p.set("[name="+namesAndValues[i]+"]", namesAndValues[i+1])
	}
	p.set("[name=reason]", "a reason")
	p.click("#preview")
	p.locate("#run", 0)
}

func (p *page) previewJoin(id string) {
	p.t.Helper()
	p.preview("join", "newcomer", id, "addr", id+".test:80")
}

func (p *page) untilDialogsClose() {
	p.t.Helper()
	p.until(`!document.querySelector("dialog[open]")`)
}

func TestAnOutcomeIsNeverLost(t *testing.T) {
	needBrowser(t)
	s := ringtest.Start(t)
	ringtest.Create(t, s.Admin, "cache", ringtest.Timed(10*ringtest.Patience), "a")
	front := startProxy(t, s.URL)
	p := open(t, front.URL, "")
	p.excuse("504", "409", "net::ERR_")
	goOn := make(chan struct{}, 1)
	holdWrites := func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-goOn:
			front.forward.ServeHTTP(w, r)
		case <-t.Context().Done():
		}
	}
	notice := func(texts ...string) {
		t.Helper()
		p.see("#notices", texts...)
		eval[int](p, `document.querySelector("#notices button").click() ?? 0`)
		assert.Empty(t, p.text("#notices"))
	}

	// Esc while Run is in flight. The late reply leaves the next dialog alone.
	front.intercept(isWrite, holdWrites)
	p.previewJoin("b")
	p.click("#run")
	p.press(kb.Escape)
	p.previewJoin("c")
	goOn <- struct{}{}
	notice("ring cache, join b: Change 2 is")
	p.seeOne("#run")

	// Cancel, and then a refusal.
	p.click("#run")
	p.click("#propose [data-close]")
	elsewhere := change.Batch{Join: []change.Member{{ID: "c", Fields: change.Fields{Addr: "elsewhere:80"}}}}
	_, err := s.Admin.Submit(ringtest.Context(t), "cache", elsewhere, 0)
	require.NoError(t, err)
	goOn <- struct{}{}
	notice("join c: Refused")

	// The connection breaks once the abort has been carried out.
	front.intercept(isWrite, func(_ http.ResponseWriter, r *http.Request) {
		front.forward.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	})
	p.click(`[data-action=abort][data-id="3"]`)
	p.click("#abort-confirm")
	notice("abort join c: Change 3 is aborted.")

	// A 504, after the change was stored. The proxy has even sent it twice.
	front.intercept(isWrite, func(w http.ResponseWriter, r *http.Request) {
		front.forwardTwice(t, r)
		w.WriteHeader(http.StatusGatewayTimeout)
	})
	p.previewJoin("d")
	p.click("#run")
	notice("join d: Change 4 is pending.")
	assert.EqualValues(t, 4, latestChange(t, s.Admin, "cache").ID)

	// A 504 for a request that never arrived.
	front.intercept(isWrite, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusGatewayTimeout) })
	p.previewJoin("e")
	p.click("#run")
	p.see("#notices", "join e: The answer was lost, and so far this has not been carried out")
	p.screenshot("notice")
}
