package console_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	stdlog "log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringtest"
)

// The page goes by what the server says of the time, so a proxy that alters that can make time pass.
func TestHeldUpMeansNoProgress(t *testing.T) {
	needBrowser(t)
	f := startFleet(t, ringtest.IDs(3)...)
	target, err := url.Parse(f.URL)
	require.NoError(t, err)
	var hours atomic.Int64
	var idle atomic.Bool
	proxy := httptest.NewServer(http.StripPrefix("/under/a/prefix", &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) },
		ModifyResponse: func(r *http.Response) error {
			r.Header.Set("Date", time.Now().Add(time.Duration(hours.Load())*time.Hour).UTC().Format(http.TimeFormat))
			if idle.Load() && strings.HasSuffix(r.Request.URL.Path, "/changes") {
				return addIdleHour(r)
			}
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
	idle.Store(true)
	p.see("#headline", "Held up in transfer: join n4")
	idle.Store(false)
	f.report("n4", lease.Report{Ack: epoch, Progress: 1})
	p.see("#headline", "Moving")
}

// addIdleHour makes a list of changes read as it would after an hour without progress.
func addIdleHour(reply *http.Response) error {
	defer reply.Body.Close()
	var list wire.Changes
	if err := json.NewDecoder(reply.Body).Decode(&list); err != nil {
		return err
	}
	for _, status := range list.Changes {
		if status.Progress != nil {
			status.Progress.Idle = ring.Duration(time.Hour)
		}
	}
	text, err := json.Marshal(list)
	reply.Body = io.NopCloser(bytes.NewReader(text))
	reply.Header.Set("Content-Length", strconv.Itoa(len(text)))
	return err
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
