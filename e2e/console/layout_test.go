package console_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/traffic"
	"github.com/ringward/ringward/ringtest"
)

// illegible returns the words that are broken though they are short, and those that are
// long and have fewer than 16 characters to a line.
const illegible = `(() => {
	const found = [];
	const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
	while (texts.nextNode()) {
		const text = texts.currentNode;
		if (!text.parentElement.checkVisibility() || text.parentElement.closest(".unseen")) continue;
		for (const {0: word, index} of text.data.matchAll(/[A-Za-z0-9]+/g)) {
			const range = new Range();
			range.setStart(text, index);
			range.setEnd(text, index + word.length);
			const lines = new Set([...range.getClientRects()].map(box => Math.round(box.top))).size;
			if (lines > 1 && word.length / (lines - 1) < 16) found.push(word.slice(0, 20) + " in " + text.parentElement.closest("[id]").id);
		}
	}
	return found;
})()`

// overflowing returns the elements that scroll sideways.
const overflowing = `[...document.querySelectorAll("html, .card, #nodes, dialog[open]")].filter(e => e.scrollWidth > e.clientWidth).map(e => e.id || e.tagName)`

func (p *page) legibleAt(widths ...int64) {
	p.t.Helper()
	for _, width := range widths {
		p.do(chromedp.EmulateViewport(width, 800))
		assert.Empty(p.t, eval[[]string](p, "%s", illegible), "at %d px", width)
		assert.Empty(p.t, eval[[]string](p, "%s", overflowing), "at %d px", width)
	}
}

func TestLongIDsAreLegibleOnEveryScreen(t *testing.T) {
	needBrowser(t)
	long, longest := strings.Repeat("a1b2", 17), strings.Repeat("c3d4e", 51)
	s := ringtest.Start(t)
	ringtest.Create(t, s.Admin, "cache", ringtest.Timed(0))
	join := inZones(ringtest.Join("short", "long", "longest"))
	join.Join[1].ID, join.Join[2].ID = long, longest
	ringtest.Run(t, s.Admin, "cache", join)
	ringtest.Run(t, s.Admin, "cache", markDown(long))
	ringtest.Create(t, s.Admin, "cache", ringtest.Timed(10*ringtest.Patience))
	_, err := s.Admin.Submit(ringtest.Context(t), "cache", change.Batch{Leave: []string{longest}, Reason: "retired"}, 0)
	assert.NoError(t, err)
	reportHot(t, s, traffic.KeyRate{Key: long, Hash: new(ring.Token(ringOf(t, s).Hash(long))), Rate: 900})

	p := open(t, s.URL, "#ring=cache&key=user:42&node="+longest)
	p.see("#headline", "Moving")
	p.see("#load", long)
	p.see("#legend", "(clear)")
	p.screenshot("long-ids")
	p.legibleAt(1280, 800, 390, 320)

	p.click(fmt.Sprintf("[data-action=maintain][data-node=%s]", long))
	p.see("#stoppable", "stop now")
	p.screenshot("maintain")
	p.click("[data-step=drain]")
	p.see("#plan", "is drained")
	p.legibleAt(320)
}

func TestNodesThatNeedAttentionComeFirst(t *testing.T) {
	needBrowser(t)
	s := ringtest.Start(t)
	ringtest.Create(t, s.Admin, "big", ringtest.Timed(0))
	ringtest.Run(t, s.Admin, "big", inZones(ringtest.Join(ringtest.IDs(1000)...)))
	var down []string
	for i := range 20 {
		down = append(down, fmt.Sprint("n", 900+3*i)) // all in one zone
	}
	batch := markDown(down...)
	batch.Cordon = []string{"n1"}
	ringtest.Run(t, s.Admin, "big", batch)
	ringtest.Create(t, s.Admin, "flat", ringtest.Timed(0), ringtest.IDs(30)...)
	ringtest.Run(t, s.Admin, "flat", markDown("n30"))

	p := open(t, s.URL, "#ring=big")
	p.see("#nodes", "Need attention 21 nodes", "20 down")
	listed := eval[[]string](p, `[...document.querySelectorAll("#nodes tr[data-key]")].map(row => row.dataset.key)`)
	assert.Equal(t, append(down, "n1"), listed[:21])
	assert.Less(t, len(listed), 36)
	assert.Empty(t, p.coloursWithoutLegend())
	p.fill("#filter", "cordon")
	p.until(`document.querySelectorAll("#nodes tr[data-key]").length === 1`)

	p.fill("#rings", "f")
	p.see("#nodes", "Need attention 1 node n30", "Others 29 nodes") // and so the filter is gone
	assert.Empty(t, p.coloursWithoutLegend(), "30 nodes in no zone")
	p.screenshot("no-zones")
	eval[string](p, `location.hash = "ring=flat&node=n31"`)
	p.see("#nodes", "n31 is not a member")
}

// coloursWithoutLegend returns the classes in the picture of the ring that the legend does not have exactly once.
func (p *page) coloursWithoutLegend() []string {
	return eval[[]string](p, `[...document.querySelectorAll("#ring .track path:not(.trough)")].map(path => path.getAttribute("class"))
		.filter(colour => document.querySelectorAll("#legend rect." + colour).length !== 1)`)
}
