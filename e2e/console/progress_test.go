package console_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringtest"
)

func TestPageFollowsWavesAndAPause(t *testing.T) {
	needBrowser(t)
	ctx := ringtest.Context(t)
	f := startFleet(t, ringtest.IDs(6)...)
	ringtest.Create(t, f.Admin, "store", change.Settings{Tuning: change.Tuning{Pacing: change.Pacing{CopyRate: new(ring.Rate(1e9))}}})
	p := open(t, f.URL, "#ring=store")
	f.grant("n7")
	_, err := f.Admin.Submit(ctx, "store", inZones(ringtest.Join("n7")), 0)
	require.NoError(t, err)
	f.acknowledge(ring.Announce)
	epoch := f.acknowledge(ring.Transfer)
	p.see("#activity", "0% done")

	_, err = f.Admin.Pause(ctx, "store")
	require.NoError(t, err)
	p.see("#verdict", "The ring is paused", "Unpause…")
	f.report("n7", lease.Report{Ack: epoch, Copied: epoch, Bytes: 5e9})
	f.acknowledge(ring.Cutover)
	p.see("#headline", "Paused: join n7")
	p.see("#activity", "Between waves", "5.0 GB copied", "paused")
	p.seeOne("[role=progressbar]")
	p.screenshot("paused")
}
