package api_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
)

func TestARepairIsPassedOnAndAddedUp(t *testing.T) {
	c := serve(t)
	c.must(201, "PUT r", `{"lease_ttl":"1h","replicas":1}`)
	granted := fetch[wire.Lease](c, 200, "POST r/nodes/a/lease", `{"storage_id":"s","repairs":true}`)
	c.must(200, "PUT r/nodes/a?wait=30s", `{"addr":"a:1"}`)
	renew := func(report string) wire.Lease {
		return fetch[wire.Lease](c, 200, "PUT r/nodes/a/lease/"+granted.ID, report)
	}
	c.refuses(404, "GET r/repair", "", "nobody has asked")
	c.refuses(404, "POST r/repair", `{"of":["b"]}`, `no node "b"`)
	before := renew(`{}`)
	require.Nil(t, before.Repair)

	assert.Equal(t, change.RepairRunning, fetch[change.Repair](c, 202, "POST r/repair", `{"of":["a","a"]}`).State)
	assert.EqualValues(t, 1, fetch[change.Repair](c, 202, "POST r/repair", `{"of":["a"]}`).ID, "a repeated request starts nothing")
	c.refuses(409, "POST r/repair", "", "repair 1 of a is running", "--abort")
	told := fetch[wire.Lease](c, 200, "PUT r/nodes/a/lease/"+granted.ID+"?wait=10m&seen="+before.Tag, `{}`)
	assert.Equal(t, &lease.RepairOrder{ID: 1, Nodes: []string{"a"}}, told.Repair)

	renew(`{"repair":{"id":1,"done":0.5,"bytes":70}}`)
	renew(`{"repair":{"id":1,"done":0.25,"bytes":30}}`) // late
	c.Restart()
	running := fetch[change.Repair](c, 200, "GET r/repair", "")
	assert.Equal(t, []change.NodeRepair{{ID: "a", Done: 0.5, Bytes: 70}}, running.Nodes)
	renew(`{"repair":{"id":1,"done":1,"bytes":90,"finished":true}}`)
	assert.Equal(t, change.RepairDone, fetch[change.Repair](c, 200, "GET r/repair?wait=30s", "").State)
	assert.Nil(t, renew(`{}`).Repair)
	assert.Equal(t, change.RepairDone, fetch[change.Repair](c, 200, "POST r/repair/abort", "").State)

	assert.Zero(t, fetch[change.Repair](c, 202, "POST r/repair", "").Done, "the report on repair 1 does not count for repair 2")
	assert.Equal(t, change.RepairAborted, fetch[change.Repair](c, 200, "POST r/repair/abort", "").State)

	c.must(202, "POST r/repair", "")
	c.must(204, "DELETE r/nodes/a/lease/"+granted.ID, "")
	ended := fetch[change.Repair](c, 200, "GET r/repair?wait=30s", "")
	assert.Equal(t, change.RepairIncomplete, ended.State)
	assert.Contains(t, ended.Nodes[0].Problem, "is down")

	c.must(200, "POST r/nodes/a/lease", `{"storage_id":"s"}`)
	ended = fetch[change.Repair](c, 200, "POST r/repair?wait=30s", "")
	assert.Contains(t, ended.Nodes[0].Problem, "takes no part in repair")
}

func TestOnlyASharedRingIsRepaired(t *testing.T) {
	c := serve(t)
	c.timed("a")
	c.refuses(409, "POST r/repair", "", "is timed")
}
