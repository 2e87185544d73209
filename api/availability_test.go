package api_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/health"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringtest"
)

// grantOn gives a node of ring r a lease, and returns the lease's path.
func (c curl) grantOn(id string) string {
	granted := fetch[wire.Lease](c, 200, "POST r/nodes/"+id+"/lease", `{"storage_id": "disk"}`)
	return "r/nodes/" + id + "/lease/" + granted.ID
}

func (c curl) acknowledgeUnder(leasePath string) {
	c.must(200, "PUT "+leasePath, fmt.Sprintf(`{"ack": %d}`, c.ring().Epoch))
}

// Neither a lease nor a report makes an epoch, and replies that are shared by epoch must show them too.
func TestEveryViewOfARingHasItsPresentAvailability(t *testing.T) {
	c := serve(t)
	assert.Equal(t, 1.0, fetch[wire.Ring](c, 201, "PUT r", `{"lease_ttl": "5m"}`).Unavailable)
	a := c.grantOn("a")
	b := c.grantOn("b")
	c.run(ringtest.Join("a", "b"))
	everyViewSays := func(want float64) {
		t.Helper()
		assert.Equal(t, want, c.ring().Unavailable)
		assert.Equal(t, want, fetch[wire.Rings](c, 200, "GET /v1/rings", "").Rings[0].Unavailable)
		assert.Equal(t, want, fetch[wire.Overview](c, 200, "GET r/overview", "").Ring.Unavailable)
		assert.Equal(t, want, fetch[wire.Condition](c, 200, "GET r/availability", "").Unavailable)
		metrics := string(c.must(200, "GET /metrics", ""))
		assert.Contains(t, metrics, fmt.Sprintf("ringward_ring_unavailable_ratio{ring=\"r\"} %v\n", want))
		assert.Contains(t, metrics, fmt.Sprintf("ringward_ring_degraded_ratio{ring=\"r\"} %v\n", want))
	}
	everyViewSays(1)
	c.acknowledgeUnder(a)
	everyViewSays(0.5)
	c.acknowledgeUnder(b)
	everyViewSays(0)
	c.must(204, "DELETE "+a, "")
	everyViewSays(0.5)
	assert.Equal(t, 1.0, fetch[wire.Overview](c, 200, "GET r/overview?epoch=1", "").Ring.Unavailable, "the ring was empty")
	assert.Equal(t, 1.0, fetch[wire.Ring](c, 200, "GET r/epochs/1", "").Unavailable, "the ring was empty")
}

func TestStoppableWaitsForAFellowReplicaToCatchUp(t *testing.T) {
	c := serve(t)
	c.must(201, "PUT r", `{"replicas": 3, "lease_ttl": "5m"}`)
	a := c.grantOn("a")
	b := c.grantOn("b")
	behind := "r/nodes/c/lease/" + fetch[wire.Lease](c, 200, "POST r/nodes/c/lease", `{"storage_id": "disk", "repairs": true}`).ID
	c.run(ringtest.Join("a", "b", "c"))
	for _, path := range []string{a, b, behind} {
		c.acknowledgeUnder(path)
	}
	verdict := fetch[health.Verdict](c, 200, "GET r/stoppable?node=a&wait=10ms", "")
	require.False(t, verdict.Stoppable)
	assert.Contains(t, verdict.Reasons, "Node c has yet to catch up with the other replicas.")

	answered := make(chan health.Verdict)
	go func() {
		verdict, err := c.Admin.Stoppable(ringtest.Context(t), "r", health.Stop{Nodes: []string{"a"}}, 5*time.Minute)
		assert.NoError(t, err)
		answered <- verdict
	}()
	c.must(200, "PUT "+behind, `{"caught_up": true}`)
	assert.True(t, (<-answered).Stoppable)
}

func TestStoppableTakesIDsAsTheyAre(t *testing.T) {
	c := serve(t)
	const odd = "a,b &c/%"
	c.timed("a")
	c.run(change.Batch{Join: []change.Member{{ID: odd, Fields: change.Fields{Addr: "h:1"}}}})
	verdict, err := c.Admin.Stoppable(ringtest.Context(t), "r", health.Stop{Nodes: []string{odd, "a"}}, 0)
	require.NoError(t, err)
	assert.Equal(t, []string{"a", odd}, verdict.Nodes)

	c.refuses(404, "GET r/stoppable?node=a&node=typo&wait=5m", "", `"typo"`)
	c.refuses(422, "GET r/stoppable", "", "nodes or a zone")
	c.refuses(422, "GET r/stoppable?node=a&zone=z", "", "nodes or a zone")
	c.refuses(422, "GET r/stoppable?node=a&node=", "", "empty")
	c.refuses(422, "GET r/stoppable?nodes=a", "")
}

func TestARemovedNodeThatRunsIsListedWithTheWayIn(t *testing.T) {
	c := serve(t)
	c.must(201, "PUT r", `{"lease_ttl": "5m"}`)
	a := c.grantOn("a")
	c.run(ringtest.Join("a"))
	assert.Empty(t, c.ring().Outside)

	c.must(204, "DELETE "+a, "")
	c.must(200, "PUT r", `{"lease_ttl": "1s"}`) // a new leader shows no node as down before lease_ttl
	c.run(change.Batch{Leave: []string{"a"}, Force: true})
	c.must(200, "PUT r", `{"lease_ttl": "5m"}`)
	c.grantOn("a")
	outside := c.ring().Outside
	require.Len(t, outside, 1)
	assert.Equal(t, lease.Left, outside[0].Standing)
	assert.Contains(t, outside[0].Why, "ringward join r a=ADDR")
	assert.Equal(t, outside, fetch[wire.Condition](c, 200, "GET r/availability", "").Outside)
	assert.True(t, fetch[health.Verdict](c, 200, "GET r/stoppable?node=a", "").Stoppable)

	c.run(ringtest.Join("a"))
	assert.Empty(t, c.ring().Outside)
}

func TestARingSaysWhyADownNodeIsNotFailedOver(t *testing.T) {
	c := serve(t)
	c.must(201, "PUT r", `{"handoff": "exclusive", "lease_ttl": "5m"}`)
	granted := fetch[wire.Lease](c, 200, "POST r/nodes/a/lease", `{"stateless": true}`)
	c.run(ringtest.Join("a"))
	c.must(200, "PUT r", `{"lease_ttl": "1s"}`)
	c.must(204, "DELETE r/nodes/a/lease/"+granted.ID, "")
	require.Eventually(t, func() bool {
		r, err := c.Admin.Ring(t.Context(), "r")
		return err == nil && len(r.HeldBack) > 0
	}, ringtest.Patience, 10*time.Millisecond)
	r := c.ring()
	assert.Equal(t, []string{"a"}, r.HeldBack[0].Nodes)
	assert.Equal(t, 1.0, r.Unavailable)
}
