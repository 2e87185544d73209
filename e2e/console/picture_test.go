package console_test

import (
	"bytes"
	"flag"
	"fmt"
	"net/http"
	"os"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

var picture = flag.String("picture", "", "save a picture of the demo in mid-transition in this file")

// A transition of the demo is soon over, so the page is stopped once it shows one.
const stopAtTransfer = `void new MutationObserver(() => {
	if (/transfer.*has not finished copying.*running.*join/s.test(document.querySelector("#activity:has([aria-current=step]:nth-child(2))")?.textContent)) {
		window.stopped = window.setTimeout = () => {};
	}
}).observe(document.querySelector("#activity"), {subtree: true, childList: true})`

func TestPictureOfTheDemo(t *testing.T) {
	if *picture == "" {
		t.Skip("runs only with -picture FILE")
	}
	needBrowser(t)
	demo := processtest.Spawn(t, processtest.Ringward(t), "demo", "--stay")
	defer demo.Wait()
	defer demo.Signal(syscall.SIGINT)
	demo.Expect("Audit:")
	url := demo.Expect(`RINGWARD_SERVER=(\S+)`)[1]
	admin := ringtest.Admin(t, url)
	r, err := admin.Ring(ringtest.Context(t), "demo")
	require.NoError(t, err)
	n := r.Nodes[len(r.Nodes)-1]

	for i := range 600 { // enough data for a copy to take a while
		put, err := http.NewRequestWithContext(t.Context(), http.MethodPut, fmt.Sprintf("http://%s/kv/photo:%d", n.Addr, i), bytes.NewReader(make([]byte, 256<<10)))
		require.NoError(t, err)
		stored, err := http.DefaultClient.Do(put)
		require.NoError(t, err)
		require.NoError(t, stored.Body.Close())
		require.Less(t, stored.StatusCode, 300)
	}

	p := open(t, url, "#ring=demo&key=greeting")
	p.do(chromedp.EmulateViewport(1280, 1130))
	p.see("#load", "Of fair")
	eval[bool](p, stopAtTransfer+", true")
	for tries := 0; !eval[bool](p, "Boolean(window.stopped)"); tries++ {
		require.Less(t, tries, 20, "the page never showed a transfer")
		ringtest.Run(t, admin, "demo", change.Batch{Leave: []string{n.ID}, Reason: "kernel upgrade"})
		ringtest.Run(t, admin, "demo", change.Batch{
			Join: []change.Member{{ID: n.ID, Fields: change.Fields{Addr: n.Addr, Zone: &n.Zone, Weight: &n.Weight}}}, Reason: "back from its upgrade",
		})
	}
	png, err := chromedp.Run(p.ctx, chromedp.CaptureScreenshot())
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(*picture, png, 0o644))
}
