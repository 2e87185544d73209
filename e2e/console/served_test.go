package console_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringtest"
)

func TestTheFirstThingIsWhetherEveryKeyIsServed(t *testing.T) {
	needBrowser(t)
	f := startFleet(t, ringtest.IDs(3)...)
	p := open(t, f.URL, "#ring=store&key=user:42")
	p.see("#served.good", "Every key is served.")
	assert.Regexp(t, `^Every key is served\.`, p.text("main"))
	p.see("#route", "Owner")
	assert.NotContains(t, p.text("#route"), "Down")

	f.grant("idle")
	p.see("#outside", "1 running node outside the ring", "idle has not asked to join", "ringward join store idle=ADDR")

	f.stop("n2")
	p.see("#served.warn", "Every key is served, but 100.0% of them lack a replica.", "Node n2 is down.", "ringward replace store")
	p.see("#route", "Down n2")

	f.stop("n3")
	p.see("#served.bad", "No key is served.", "Nodes n2, n3 are down.", "Start them again.")
	p.until("document.title.startsWith(%q)", "No key is served")
	p.screenshot("unavailable")

	eval[bool](p, `(location.hash = "#ring=store&epoch=2", true)`)
	p.see("#headline", "In the past")
	p.see("#served", "Now: No key is served.")
	p.see("#verdict", "Then: Every key is served.")
}

// A report makes no epoch, so the page has to ask.
func TestAFailingAcquireIsShownInAStableEpoch(t *testing.T) {
	needBrowser(t)
	f := &fleet{Server: ringtest.Start(t), t: t, leases: map[string]string{}}
	ringtest.Create(t, f.Admin, "store", change.Settings{Handoff: ring.Exclusive, Partitions: 8, Tuning: longLeases})
	f.grant("n1")
	ringtest.Run(t, f.Admin, "store", ringtest.Join("n1"))
	epoch := f.acknowledge(ring.Stable)
	p := open(t, f.URL, "")
	p.see("#served", "Every key is served.")

	span := ring.PartitionSpan(3, 8)
	const markup = "<b>the log</b> is corrupt"
	unserved := &lease.Unserved{Fraction: span.Fraction(), Count: 1, Spans: ring.Spans{span}, Causes: []lease.UnservedCause{{Span: span, Error: markup}}}
	f.report("n1", lease.Report{Ack: epoch, Unserved: unserved})
	p.see("#served.bad", "12.5% of the keys are not served.", "n1 reports: partition 3: "+markup)
	p.see("#nodes", "cannot acquire")
	require.Zero(t, p.count("#served b"))

	f.report("n1", lease.Report{Ack: epoch})
	p.see("#served.good", "Every key is served.")
}
