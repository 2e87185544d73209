package console_test

import (
	"fmt"
	"io"
	stdlog "log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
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

// The page goes by the server's clock, so a proxy that alters the Date header can make time pass.
func TestHeldUpMeansNoProgress(t *testing.T) {
	needBrowser(t)
	f := startFleet(t, ringtest.IDs(3)...)
	target, err := url.Parse(f.URL)
	require.NoError(t, err)
	var hours atomic.Int64
	proxy := httptest.NewServer(http.StripPrefix("/under/a/prefix", &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) },
		ModifyResponse: func(r *http.Response) error {
			r.Header.Set("Date", time.Now().Add(time.Duration(hours.Load())*time.Hour).UTC().Format(http.TimeFormat))
			return nil
		},
		ErrorLog: stdlog.New(io.Discard, "", 0),
	}))
	t.Cleanup(proxy.Close)
	_, err = f.Admin.Submit(ringtest.Context(t), "store", ringtest.Join("n4"), 0)
	require.NoError(t, err)
	hours.Add(1)
	p := open(t, proxy.URL+"/under/a/prefix", "")
	p.see("#headline", "Cannot start: join n4")

	f.grant("n4")
	f.acknowledge(ring.Announce)
	epoch := f.acknowledge(ring.Transfer)
	p.see("#activity", "n4 has not finished copying")
	hours.Add(1)
	p.see("#headline", "Held up in transfer: join n4")
	f.report("n4", lease.Report{Ack: epoch, Progress: 1})
	p.see("#headline", "Moving")
}

func TestRestoredRingIsHeldAndItsEpochsJump(t *testing.T) {
	needBrowser(t)
	f := startFleet(t, ringtest.IDs(3)...)
	backup := f.backUp()
	ringtest.Run(t, f.Admin, "store", change.Batch{Update: []change.Member{{ID: "n1", Fields: change.Fields{Addr: "new:80"}}}, Reason: "after the backup"})
	p := open(t, f.URL, "")
	p.see("#history", "after the backup")

	p.excuse("net::ERR_", "503")
	epoch := f.restore(backup)
	p.see("#verdict", "The ring is held")
	p.see("#history", fmt.Sprint(epoch))
	assert.NotContains(t, p.text("#history"), "after the backup")
	p.screenshot("held")

	p.fill("#slider", kb.ArrowLeft)
	p.see("#headline", "In the past: epoch 2,")
	p.press(kb.End)
	p.click("[data-kind=resume]")
	p.click("#preview")
	p.see("#plan", "Nothing would be copied")
	p.see("#propose", "that loses their data")
	p.press("checked the disks")
	p.click("#run")
	p.until(`document.activeElement.matches("[name=consent]:invalid")`)
	p.press(" ")
	p.click("#run")
	p.see("#history", "checked the disks")
	assert.NotContains(t, p.text("#verdict"), "is held")
}
