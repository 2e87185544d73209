package console_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

func TestAPreviewShowsEveryEffect(t *testing.T) {
	needBrowser(t)
	s := ringtest.Start(t)
	ringtest.Create(t, s.Admin, "cache", ringtest.Timed(0), "a", "b", "c")
	ringtest.Run(t, s.Admin, "cache", change.Batch{Replicas: 3})
	p := open(t, s.URL, "")
	p.click("#controls button")
	p.fill("[name=newcomer]", "a")
	p.fill("[name=addr]", "other.test:80")
	p.click("#preview")
	p.see("#plan", "a addr a.test:80 -> other.test:80", "Node a is a member already")

	p.fill("[name=kind]", "Rol")
	p.fill("[name=epoch]", "2")
	p.click("#preview")
	p.see("#plan", "Sets replicas from 3 to 1.", "Drops copies: keys that have 3 are left with 1.")
	p.fill("[name=epoch]", "1")
	p.click("#preview")
	p.see("#plan", "Leaves the ring with no members", "a leaves", "b leaves", "c leaves")
}

func TestWhatWouldDoNothingCannotBeRun(t *testing.T) {
	needBrowser(t)
	f := startFleet(t, ringtest.IDs(3)...)
	p := open(t, f.URL, "")
	p.click("#controls button")
	p.fill("[name=kind]", "Rem")
	p.fill("[name=member]", "n11")
	p.click("#preview")
	p.see("#plan", "Node n11 is not a member", "Nothing to do")
	assert.Zero(t, p.count("#run"))

	p.fill("[name=member]", "n1")
	p.click("#preview")
	p.see("#plan", "This would be refused", "only 2 of the 3 copies", "n1 leaves")
	assert.Zero(t, p.count("#run"))
}
