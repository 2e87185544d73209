package console_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringtest"
)

var gallery = flag.String("gallery", "", "save each state of the page in this directory: at three sizes of ring, two of screen, light and dark")

func TestGallery(t *testing.T) {
	if *gallery == "" {
		t.Skip("runs only with -gallery DIR")
	}
	needBrowser(t)
	for _, size := range []int{3, 30, 1000} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			t.Parallel()
			photographRing(t, size)
		})
	}
}

// photograph saves the page on a laptop and a phone, light and dark. It leaves the laptop.
func (p *page) photograph(name string) {
	for _, width := range []int64{375, 1280} {
		p.legibleAt(width)
		eval[bool](p, "scrollTo(0, 0), true")
		for _, scheme := range []string{"dark", "light"} {
			p.colorScheme(scheme)
			png, err := chromedp.Run(p.ctx, chromedp.FullScreenshot(100))
			require.NoError(p.t, err)
			require.NoError(p.t, os.WriteFile(filepath.Join(*gallery, fmt.Sprintf("%s-%d-%s.png", name, width, scheme)), png, 0o644))
		}
	}
}

func photographRing(t *testing.T, size int) {
	f := startFleet(t, ringtest.IDs(size)...)
	ringtest.Create(t, f.Admin, "sessions", ringtest.Timed(0), "a", "b")
	p := open(t, f.URL, "#ring=store")
	p.ctx = context.WithoutCancel(p.ctx) // this takes longer than a test may
	photograph := func(state string) { p.photograph(fmt.Sprintf("%d-%s", size, state)) }
	p.see("#headline", "Stable")
	photograph("well")

	f.grant("new", "idle")
	join := inZones(ringtest.Join("new"))
	join.Settings = &change.Tuning{Pacing: change.Pacing{CopyRate: new(ring.Rate(1e9))}}
	_, err := f.Admin.Submit(ringtest.Context(t), "store", join, 0)
	require.NoError(t, err)
	f.acknowledge(ring.Announce)
	epoch := f.acknowledge(ring.Transfer)
	f.report("new", lease.Report{Ack: epoch, Progress: 30, Total: 120, Bytes: 1_234_567_890})
	p.see("#verdict", "GB copied")
	photograph("moving")

	var inOneZone []string
	for i := range min(20, size/10+1) {
		inOneZone = append(inOneZone, fmt.Sprint("n", 2+3*i))
	}
	f.stop(inOneZone...)
	_, err = f.Admin.Pause(ringtest.Context(t), "store")
	require.NoError(t, err)
	p.see("#served.warn", "down.")
	p.see("#census", fmt.Sprint(size+1-len(inOneZone), " of"))
	photograph("degraded")

	f.stop("n3")
	p.see("#served.bad", "served")
	p.click("#repair button")
	p.click("#confirm-run")
	p.see("#repair", "incomplete")
	photograph("unavailable")

	if size == 3 {
		p.click("[data-action=maintain][data-node=n1]")
		p.see("#stoppable", "stop now")
		photograph("maintain")
		p.press(kb.Escape)
		p.click("[data-action=settings]")
		photograph("settings")
		p.press(kb.Escape)
		for _, name := range []string{"rings", "coordinators"} {
			p.click(fmt.Sprintf(`#pages a[href="#page=%s"]`, name))
			p.until(`document.querySelector(".page:not([hidden]) li")`)
			photograph(name)
		}
		eval[string](p, `location.hash = "ring=store"`)
		p.see("#served", "served")
		p.excuse("net::ERR_", "503")
		f.Stop()
		p.see("#served", "not known")
		photograph("outage")
	}
}
