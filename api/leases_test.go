package api_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
)

// scriptedNode is a node as a shell script would drive it.
type scriptedNode struct {
	wire.Lease
	c  curl
	id string
}

func (c curl) grant(id string) *scriptedNode {
	c.t.Helper()
	granted := fetch[wire.Lease](c, 200, "POST r/nodes/"+id+"/lease?wait=30s", `{"storage_id":"disk-`+id+`"}`)
	return &scriptedNode{Lease: granted, c: c, id: id}
}

func (n *scriptedNode) path() string { return "r/nodes/" + n.id + "/lease/" + n.ID }

func (n *scriptedNode) report(body string) {
	n.c.t.Helper()
	n.Lease = fetch[wire.Lease](n.c, 200, "PUT "+n.path(), body)
}

// await renews, reporting nothing new, until the duties are of this epoch.
func (n *scriptedNode) await(epoch uint64) {
	n.c.t.Helper()
	for n.Epoch < epoch {
		n.Lease = fetch[wire.Lease](n.c, 200, "PUT "+n.path()+"?wait=30s&seen="+n.Tag, "")
	}
	require.Equal(n.c.t, epoch, n.Epoch)
}

func (c curl) waitingOn(id uint64) (nodes []string) {
	c.t.Helper()
	for _, w := range fetch[change.Status](c, 200, fmt.Sprint("GET r/changes/", id), "").WaitingOn {
		nodes = append(nodes, w.Node)
	}
	return nodes
}

func TestNodesInAnyLanguageHandARangeOver(t *testing.T) {
	c := serve(t)
	c.must(201, "PUT r", `{"partitions":2,"lease_ttl":"1h"}`)
	a := c.grant("a")
	assert.Equal(t, lease.Unknown, a.Standing)
	c.must(200, "PUT r/nodes/a?wait=30s", `{"addr":"a:1"}`)
	join := fetch[change.Status](c, 202, "PUT r/nodes/b", `{"addr":"b:1"}`)
	assert.Contains(t, join.WaitingOn[0].Why, "no lease")

	b := c.grant("b")
	b.await(3)
	require.Len(t, b.Clear, 1)
	moving := b.Clear[0].Span
	assert.Equal(t, []string{"a", "b"}, c.waitingOn(join.ID))
	b.report(`{"ack":3}`)
	assert.Equal(t, []string{"a"}, c.waitingOn(join.ID))
	a.report(`{"ack":3}`)

	b.await(4)
	assert.Equal(t, []lease.Copy{{Span: moving, Version: 4, Need: 1, Sources: []lease.Peer{{ID: "a", Addr: "a:1", Up: true}}}}, b.Copy)
	c.refuses(422, "PUT "+b.path(), `{"copied":9}`, "epoch 9")
	b.report(`{"ack":4,"copied":3,"progress":1,"total":7}`)
	assert.Contains(t, fetch[change.Status](c, 200, fmt.Sprint("GET r/changes/", join.ID), "").WaitingOn[0].Why, "14% done")
	b.report(`{"ack":4,"copied":4}`)

	a.await(5)
	c.refuses(409, fmt.Sprintf("POST r/changes/%d/abort", join.ID), "", "cutover")
	a.report(`{"ack":5}`)
	a.await(6)
	assert.Equal(t, ring.Stable, a.Phase)
	assert.Empty(t, a.Drop, "not before the new owner has acknowledged stable")
	b.report(`{"ack":6}`)
	a.report(`{"ack":6}`)
	assert.Equal(t, ring.Spans{moving}, a.Drop)

	idle := fetch[wire.Lease](c, 200, "PUT "+a.path()+"?seen="+a.Tag, `{"ack":6}`)
	assert.True(t, idle.Unchanged)
	assert.EqualValues(t, 6, c.ring().Epoch, "renewals and reports make no epoch")
}

func TestOneLeaseAtATime(t *testing.T) {
	c := serve(t)
	c.must(201, "PUT r", `{"lease_ttl":"1h"}`)
	c.refuses(422, "POST r/nodes/a/lease", `{}`, "storage_id", "stateless")
	c.refuses(409, "POST r/nodes/a/lease", `{"storage_id":"d","uid":"other"}`, "uid")
	first := c.grant("a")
	c.refuses(423, "POST r/nodes/a/lease", `{"storage_id":"d"}`, "still holds")
	c.refuses(410, "DELETE r/nodes/b/lease/"+first.ID, "")
	c.Restart()
	first.report("{}")

	c.must(204, "DELETE "+first.path(), "")
	c.must(200, "PUT r", `{"lease_ttl":"1s"}`)
	second := c.grant("a")
	c.refuses(410, "PUT "+first.path(), "", "ended")
	third := c.grant("a") // waits for the second to expire
	assert.Less(t, first.Revision, second.Revision)
	assert.Less(t, second.Revision, third.Revision)
	c.refuses(410, "PUT "+second.path(), "")
}

func TestMistypedJoinWaitsBlocksNoOtherAndCanBeAborted(t *testing.T) {
	c := serve(t)
	c.must(201, "PUT r", `{"lease_ttl":"1h"}`)
	typo := fetch[change.Status](c, 202, "PUT r/nodes/typo", `{"addr":"nowhere"}`)
	c.grant("a")
	c.must(200, "PUT r/nodes/a?wait=30s", `{"addr":"a"}`)
	assert.Equal(t, []string{"typo"}, c.waitingOn(typo.ID))
	assert.Equal(t, change.Aborted, fetch[change.Status](c, 200, fmt.Sprintf("POST r/changes/%d/abort", typo.ID), "").State)
	c.refuses(409, "DELETE r/nodes/a", "", "last member", "force")
}
