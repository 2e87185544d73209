// Package console_test uses the console in real Chromium, against a real coordinator.
package console_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/ringtest"
)

var shots = flag.String("shots", "", "save screenshots in this directory")

var closeBrowser = func() {}

func TestMain(m *testing.M) {
	// The tests mostly wait for the page's next round, so more run at once than there are cores.
	processtest.SetParallel(5)
	processtest.TakeTurns()
	defer func() { closeBrowser() }()
	etcdtest.Main(m)
}

var browser = sync.OnceValues(func() (context.Context, error) {
	path, _ := exec.LookPath("chromium")
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.IgnoreCertErrors,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("hide-scrollbars", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.WSURLReadTimeout(ringtest.Patience))
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, _ := chromedp.NewContext(allocator)
	closeBrowser = func() {
		_ = chromedp.Cancel(ctx)
		stop()
	}
	return ctx, chromedp.Do(ctx)
})

// needBrowser comes first in every test.
func needBrowser(t *testing.T) {
	needChromium(t)
	t.Parallel()
}

func needChromium(t *testing.T) {
	if _, err := exec.LookPath("chromium"); err != nil {
		t.Skip("the console's tests need chromium on PATH")
	}
}

// page is one window. Its test fails if it logs an error or asks another origin for anything.
type page struct {
	t      *testing.T
	ctx    context.Context
	origin string

	mu       sync.Mutex
	logged   []string
	requests []string
	excused  []string
}

func open(t *testing.T, origin, view string) *page {
	t.Helper()
	shared, err := browser()
	require.NoError(t, err)
	p := &page{t: t, origin: origin}
	window, closeWindow := chromedp.NewContext(shared, chromedp.WithNewWindow(true), chromedp.WithListener(p.note))
	ctx, cancel := context.WithTimeout(window, 3*ringtest.Patience)
	p.ctx = ctx
	t.Cleanup(func() {
		closeWindow()
		cancel()
		p.audit()
	})
	p.do(chromedp.EmulateViewport(1280, 900), chromedp.Navigate(origin+"/"+view))
	return p
}

func (p *page) note(event any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch e := event.(type) {
	case *network.EventRequestWillBeSent:
		p.requests = append(p.requests, e.Request.URL)
	case *runtime.EventExceptionThrown:
		p.logged = append(p.logged, e.ExceptionDetails.Text+" "+e.ExceptionDetails.Exception.Description)
	case *runtime.EventConsoleAPICalled:
		p.logged = append(p.logged, "console."+string(e.Type))
	case *log.EventEntryAdded:
		if e.Entry.Level == "error" || e.Entry.Level == "warning" {
			p.logged = append(p.logged, e.Entry.Text+" "+e.Entry.URL)
		}
	}
}

// excuse allows log entries with these words: Chromium logs every refused request.
func (p *page) excuse(words ...string) { p.excused = append(p.excused, words...) }

func (p *page) requested() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.requests)
}

func (p *page) audit() {
	assert.NotEmpty(p.t, p.requested())
	for _, url := range p.requested() {
		// Chromium's own date picker has an icon with a data: address.
		assert.True(p.t, strings.HasPrefix(url, p.origin+"/") || strings.HasPrefix(url, "data:"), "a request to %s", url)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	assert.Empty(p.t, slices.DeleteFunc(p.logged, func(entry string) bool {
		return slices.ContainsFunc(p.excused, func(words string) bool { return strings.Contains(entry, words) })
	}), "the browser's console")
}

func (p *page) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	require.NoError(p.t, chromedp.Do(p.ctx, steps...))
}

func eval[T any](p *page, format string, args ...any) T {
	p.t.Helper()
	value, err := chromedp.Run(p.ctx, chromedp.Evaluate[T](fmt.Sprintf(format, args...), chromedp.EvalAwaitPromise))
	require.NoError(p.t, err)
	return value
}

// until waits for a JavaScript expression to be true.
func (p *page) until(format string, args ...any) {
	p.t.Helper()
	condition := fmt.Sprintf(format, args...)
	ticker := time.NewTicker(40 * time.Millisecond)
	defer ticker.Stop()
	for deadline := time.Now().Add(ringtest.Patience); time.Now().Before(deadline); <-ticker.C {
		// An error is a page that is loading.
		if met, _ := chromedp.Run(p.ctx, chromedp.Evaluate[bool]("Boolean("+condition+")")); met {
			return
		}
	}
	require.FailNow(p.t, "timed out", "waiting for %s on a page that says:\n%s", condition, p.text("body"))
}

// visibleText is a JavaScript expression for what a person can read in an element, with white space folded.
func visibleText(selector string) string {
	return fmt.Sprintf(`[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.innerText).join(" ").replace(/\s+/g, " ")`, selector)
}

func (p *page) text(selector string) string { return eval[string](p, "%s", visibleText(selector)) }

// see waits until an element shows each of these texts.
func (p *page) see(selector string, texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		p.until("%s.includes(%q)", visibleText(selector), text)
	}
}

// seeNo waits until an element does not show a text.
func (p *page) seeNo(selector, text string) {
	p.t.Helper()
	p.until("!%s.includes(%q)", visibleText(selector), text)
}

// visibleCount is a JavaScript expression for how many visible elements match.
func visibleCount(selector string) string {
	return fmt.Sprintf("[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).length", selector)
}

func (p *page) count(selector string) int { return eval[int](p, "%s", visibleCount(selector)) }

// seeOne waits until exactly one visible element matches. The parts of a page come from
// several requests, so one part can be a round behind another.
func (p *page) seeOne(selector string) {
	p.t.Helper()
	p.until("%s === 1", visibleCount(selector))
}

type point struct{ X, Y float64 }

// locate waits for an element, scrolls to it and returns the point at this fraction of its width.
func (p *page) locate(selector string, across float64) point {
	p.t.Helper()
	p.until("document.querySelector(%q)?.checkVisibility()", selector)
	return eval[point](p, `(e => {
		e.scrollIntoView({block: "center"});
		const box = e.getBoundingClientRect();
		return {X: box.x + box.width * %f, Y: box.y + box.height / 2};
	})(document.querySelector(%q))`, across, selector)
}

// click uses the mouse. The page is live, so an element can move after it has been located.
// A click that misses it is kept from the page, and made again.
func (p *page) click(selector string) {
	p.t.Helper()
	ringtest.Eventually(p.t, "a click to land on "+selector, func() bool {
		at := p.locate(selector, 0.5)
		eval[bool](p, `(() => {
			window.pendingClick?.abort();
			window.pendingClick = new AbortController();
			addEventListener("click", (event) => {
				if (event.target.closest(%q)) return window.pendingClick.abort();
				event.preventDefault();
				event.stopImmediatePropagation();
			}, {capture: true, signal: window.pendingClick.signal});
			return true;
		})()`, selector)
		p.do(chromedp.MouseClickXY(at.X, at.Y))
		// An error is a page that the click has made to load.
		missed, _ := chromedp.Run(p.ctx, chromedp.Evaluate[bool]("window.pendingClick?.signal.aborted === false"))
		return !missed
	})
}

func (p *page) press(keys string) {
	p.t.Helper()
	p.do(chromedp.KeyEvent(keys))
}

// fill types over what a field holds.
func (p *page) fill(selector, text string) {
	p.t.Helper()
	p.until("document.querySelector(%q)?.checkVisibility()", selector)
	eval[bool](p, "(e => (e.focus(), e.select?.(), true))(document.querySelector(%q))", selector)
	p.press(text)
}

// set gives a field a value, and tells the page as typing would. It is quicker than fill.
func (p *page) set(selector, value string) {
	p.t.Helper()
	p.until(`(e => {
		if (!e?.checkVisibility()) return false;
		e.value = %q;
		return ["input", "change"].every(type => e.dispatchEvent(new Event(type, {bubbles: true})));
	})(document.querySelector(%q))`, value, selector)
}

func (p *page) colorScheme(name string) {
	_, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: name}},
	})
	require.NoError(p.t, err)
}

// screenshot does nothing without -shots.
func (p *page) screenshot(name string) {
	if *shots == "" {
		return
	}
	png, err := chromedp.Run(p.ctx, chromedp.FullScreenshot(100))
	require.NoError(p.t, err)
	require.NoError(p.t, os.WriteFile(filepath.Join(*shots, name+".png"), png, 0o644))
}
