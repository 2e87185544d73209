package console_test

import (
	"slices"
	"testing"

	"github.com/chromedp/cdproto/accessibility"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ringtest"
)

// tabTo presses Tab until an element has the focus.
func (p *page) tabTo(selector string) {
	p.t.Helper()
	for range 100 {
		if eval[bool](p, "document.activeElement.matches(%q)", selector) {
			return
		}
		p.press(kb.Tab)
	}
	require.FailNow(p.t, "Tab does not reach "+selector)
}

// allNamed checks that a screen reader has a name for every control, table and picture.
func (p *page) allNamed() {
	p.t.Helper()
	tree, err := chromedp.Call(p.ctx, accessibility.GetFullAXTree, accessibility.GetFullAXTreeParams{})
	require.NoError(p.t, err)
	roles := []string{`"button"`, `"link"`, `"textbox"`, `"searchbox"`, `"combobox"`, `"slider"`, `"spinbutton"`, `"table"`, `"image"`, `"dialog"`}
	named := 0
	for _, node := range tree.Nodes {
		if !node.Ignored && slices.Contains(roles, string(node.Role.Value)) {
			assert.NotEqual(p.t, `""`, string(node.Name.Value), "a %s has no name", node.Role.Value)
			named++
		}
	}
	assert.Greater(p.t, named, 5)
}

func TestKeyboardAlone(t *testing.T) {
	needBrowser(t)
	s := ringtest.Start(t)
	ringtest.Create(t, s.Admin, "cache", ringtest.Timed(10*ringtest.Patience), "a")
	p := open(t, s.URL, "")
	p.see("#headline", "Stable")

	p.tabTo("#controls button")
	p.press(kb.Enter)
	p.press(kb.Tab + "b" + kb.Tab + "b.test:80" + kb.Enter)
	p.see("#plan", "b 0% 50%")
	p.allNamed()
	p.press("by keyboard" + kb.Enter + kb.Enter)
	p.see("#headline", "Moving 50%")
	p.until(`document.activeElement.matches("#controls button")`)

	p.see("[aria-current=step]", "transfer")
	p.tabTo("[data-action=abort]")
	p.until("%s !== %q", visibleText("#activity"), p.text("#activity")) // its clock ticks
	p.press(kb.Enter)                                                   // and the focus has stayed
	p.see("#abort", "join b")
	p.tabTo("#abort-confirm")
	p.press(kb.Enter)
	p.see("#activity", "aborted join b")
	p.until(`!document.querySelector("#abort").open`)

	p.press("/")
	p.until(`document.activeElement.id === "key"`)
	p.fill("#key", "user:42"+kb.Enter)
	p.see("#route", "Key user:42 Owner a")
	p.allNamed()
	p.tabTo("#slider")
	p.press(kb.ArrowLeft)
	p.see("#headline", "In the past")
	assert.Contains(t, eval[string](p, `document.activeElement.ariaValueText`), "join b")
}
