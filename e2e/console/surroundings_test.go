package console_test

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

func TestRestoredRingIsHeldAndItsEpochsJump(t *testing.T) {
	needBrowser(t)
	f := startFleet(t, ringtest.IDs(3)...)
	backup := f.backUp()
	ringtest.Run(t, f.Admin, "store", change.Batch{Update: []change.Member{{ID: "n1", Fields: change.Fields{Addr: "new:80"}}}, Reason: "after the backup"})
	p := open(t, f.URL, "")
	p.see("#history", "after the backup")

	p.excuse("net::ERR_", "503")
	epoch := f.restore(backup)
	p.see("#verdict", "is held until every node is back")
	p.see("#history", fmt.Sprint(epoch))
	p.seeNo("#history", "after the backup")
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
	p.until(`!%s.includes("is held")`, visibleText("#verdict"))
}
