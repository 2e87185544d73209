package api_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

func TestPaceIsSetAndUnsetLikeOtherSettings(t *testing.T) {
	c := serve(t)
	want := ring.Pace{CopyRate: 50 << 20, MaxMoving: 0.1, RepairEvery: ring.Duration(24 * time.Hour)}
	assert.Equal(t, want, fetch[wire.Ring](c, 201, "PUT r", `{"copy_rate":"50MiB/s","max_moving":0.1}`).Pace)
	want.CopyRate = 2000
	assert.Equal(t, want, fetch[wire.Ring](c, 200, "PUT r", `{"copy_rate":2000}`).Pace, "an omitted field keeps its value")

	c.refuses(422, "PUT r", `{"copy_rate":50}`, "copy_rate", "unit")
	c.refuses(422, "PUT r", `{"copy_rate":"50Mbps"}`, "bits")
	c.refuses(422, "PUT r", `{"max_moving":5,"lease_ttl":"9s"}`, "max_moving", "fraction")
	c.refuses(422, "PUT other", `{"repair_every":"-1h"}`, "repair_every")
	c.Restart()
	assert.Equal(t, want, c.ring().Pace)
	assert.Equal(t, want, fetch[wire.Rings](c, 200, "GET /v1/rings", "").Rings[0].Pace)
	assert.Equal(t, ring.Defaults(), c.ring().Settings, "a refused request changes nothing")

	plan := fetch[change.Plan](c, 200, "POST r/changes?dry_run=true", `{"settings":{"copy_rate":"none","lease_ttl":"9s"}}`)
	assert.Equal(t, "Sets copy_rate from 2kB/s to none.", plan.Effects[0].Text)
	assert.Len(t, plan.Effects, 2)
	assert.Zero(t, fetch[wire.Ring](c, 200, "PUT r", `{"copy_rate":0,"max_moving":0,"repair_every":"0s"}`).Pace)
}

func TestPaceTakesEffectDuringAMoveAndOutlastsIt(t *testing.T) {
	c := serve(t)
	c.timed("a")
	c.must(200, "PUT r", `{"overlap":"1h"}`)
	c.must(202, "POST r/changes", `{"join":[{"id":"b","addr":"b"}],"settings":{"copy_rate":"1MB"}}`)
	c.reaches("r", ring.Transfer)
	assert.EqualValues(t, 1e6, c.ring().CopyRate, "the pace in a batch does not wait for the rest")

	assert.EqualValues(t, 2e6, fetch[wire.Ring](c, 200, "PUT r", `{"copy_rate":"2MB"}`).CopyRate)
	paused := fetch[change.Status](c, 200, "POST r/pause?wait=30s&reason=peak", "")
	assert.Equal(t, "pause", paused.Summary)
	assert.True(t, fetch[change.Plan](c, 200, "POST r/pause?dry_run=true", "").NothingToDo)
	assert.Equal(t, "peak", fetch[wire.Epochs](c, 200, "GET r/epochs", "").Epochs[0].Changes[0].Reason)

	c.must(200, "POST r/changes/3/abort", "")
	assert.EqualValues(t, 2e6, c.ring().CopyRate)
	assert.True(t, c.ring().Paused)
	c.must(200, "POST r/unpause?wait=30s", "")
	assert.False(t, c.ring().Paused)
}

func TestANewPaceEndsARenewalsWait(t *testing.T) {
	c := serve(t)
	c.must(201, "PUT r", `{"lease_ttl":"1h"}`)
	granted := fetch[wire.Lease](c, 200, "POST r/nodes/a/lease", `{"stateless":true}`)
	assert.Equal(t, ring.DefaultPace(), granted.Pace)
	// The node is never started, so this makes no epoch.
	c.must(202, "POST r/changes", `{"join":[{"id":"b","addr":"b"}],"settings":{"copy_rate":"1MB"}}`)
	renewed := fetch[wire.Lease](c, 200, "PUT r/nodes/a/lease/"+granted.ID+"?wait=10m&seen="+granted.Tag, "")
	assert.EqualValues(t, 1e6, renewed.Pace.CopyRate)
}
