package api_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

func TestRepeatsAreHarmlessAndAnEmptiedRingKeepsNoTrace(t *testing.T) {
	c := serve(t)
	c.timed()
	c.must(200, "PUT r/nodes/a?wait=30s", `{"addr":"a"}`)
	c.must(200, "PUT r/nodes/b?wait=30s", `{"addr":"b"}`)
	before := c.ring()
	again := fetch[change.Status](c, 200, "PUT r/nodes/a", `{"addr":"a"}`)
	assert.Equal(t, change.Done, again.State)
	assert.Equal(t, again.ID, fetch[change.Status](c, 200, "PUT r/nodes/a", `{"addr":"a"}`).ID, "a repeat stores nothing more")
	assert.Equal(t, before, c.ring())

	for _, id := range []string{"a", "a", "b"} {
		assert.Equal(t, change.Done, fetch[change.Status](c, 200, "DELETE r/nodes/"+id+"?wait=30s", "").State)
	}
	assert.Empty(t, c.ring().Nodes)
	c.refuses(409, "GET r/lookup?key=k", "", "no members")
	c.must(200, "PUT r/nodes/c?wait=30s", `{"addr":"c"}`)
	assert.Equal(t, map[string]float64{"c": 1}, sharesOf(c.ring()))
}

func TestNewAddressMovesNothing(t *testing.T) {
	c := serve(t)
	c.timed("n1")
	c.must(200, "PUT r/nodes/n1?wait=30s", `{"weight":3,"zone":"z"}`)
	before := fetch[wire.Ranges](c, 200, "GET r/ranges", "")
	c.must(200, "PUT r/nodes/n1?wait=30s", `{"addr":"new:1"}`)
	assert.Equal(t, "new:1", fetch[wire.Route](c, 200, "GET r/lookup?key=k", "").Addrs["n1"])
	assert.Equal(t, before.Ranges, fetch[wire.Ranges](c, 200, "GET r/ranges", "").Ranges)
	assert.Equal(t, 3.0, c.ring().Nodes[0].Weight, "an omitted field keeps its value")
}

func TestPlanStoresNothingAndIsWhatHappens(t *testing.T) {
	c := serve(t)
	c.timed("a", "b", "c")
	batch := `{"join":[{"id":"d","addr":"d","weight":3}],"leave":["a"]%s}`
	plan := fetch[change.Plan](c, 200, "POST r/changes?dry_run=true", fmt.Sprintf(batch, ""))
	assert.Equal(t, plan.Epoch, c.ring().Epoch)
	assert.Len(t, fetch[wire.Changes](c, 200, "GET r/changes", "").Changes, 1)

	c.must(200, "POST r/changes?wait=30s", fmt.Sprintf(batch, fmt.Sprintf(`,"if_epoch":%d`, plan.Epoch)))
	diff := fetch[wire.Diff](c, 200, fmt.Sprint("GET r/diff?from=", plan.Epoch), "")
	assert.InDelta(t, 0.6, plan.Moved, 1e-3)
	assert.InDelta(t, plan.Least, plan.Moved, 1e-3)
	assert.InDelta(t, plan.Moved, diff.Moved, 1e-9)
	assert.Equal(t, plan.Nodes, diff.Nodes)
}

func TestAbortRestoresTheOwnersAndOthersGoOn(t *testing.T) {
	c := serve(t)
	c.must(201, "PUT r", `{"handoff":"timed","overlap":"1h"}`)
	c.must(200, "PUT r/nodes/a?wait=30s", `{"addr":"a"}`)
	join := fetch[change.Status](c, 202, "PUT r/nodes/b?reason=more", `{"addr":"b"}`)
	c.reaches("r", ring.Transfer)
	repeat := fetch[change.Status](c, 202, "PUT r/nodes/b?wait=1ms", `{"addr":"b"}`)
	assert.Equal(t, join.ID, repeat.ID)
	assert.Equal(t, change.Running, repeat.State)
	require.Len(t, repeat.WaitingOn, 1)
	assert.Contains(t, repeat.WaitingOn[0].Why, "overlap")

	next := fetch[change.Status](c, 202, "PUT r/nodes/c", `{"addr":"c"}`)
	assert.Equal(t, change.Pending, next.State)
	for range 2 {
		aborted := fetch[change.Status](c, 200, fmt.Sprintf("POST r/changes/%d/abort", join.ID), "")
		assert.Equal(t, change.Aborted, aborted.State)
		assert.Equal(t, "more", aborted.Reason)
	}
	c.must(200, "PUT r", `{"overlap":"0s"}`)
	assert.Equal(t, change.Done, fetch[change.Status](c, 200, fmt.Sprintf("GET r/changes/%d?wait=30s", next.ID), "").State)
	assert.Equal(t, map[string]float64{"a": 0.5, "c": 0.5}, sharesOf(c.ring()))
}

func TestTenThousandNodesJoinAndLeaveInOneBatch(t *testing.T) {
	c := serve(t)
	c.must(201, "PUT r", `{"handoff":"timed","overlap":"0s","partitions":1048576}`)
	var join, leave change.Batch
	for i := range ring.MaxNodes {
		id := fmt.Sprintf("%0200d", i) // more than one etcd request holds
		join.Join = append(join.Join, change.Member{ID: id, Fields: change.Fields{Addr: "x"}})
		leave.Leave = append(leave.Leave, id)
	}
	c.run(join)
	c.refuses(422, "PUT r/nodes/one-more", `{"addr":"x"}`, "10000")
	c.Restart()
	assert.Len(t, c.ring().Nodes, ring.MaxNodes)
	leave.Leave = leave.Leave[1:]
	c.run(leave)
	assert.Len(t, c.ring().Nodes, 1)
}

func TestReplacementTakesExactlyTheOldNodesRanges(t *testing.T) {
	c := serve(t)
	for _, placement := range []string{"balanced", "tokens"} {
		c.must(201, "PUT r", `{"handoff":"timed","overlap":"0s","replicas":2,"placement":"`+placement+`"}`)
		c.run(ringtest.Join("a", "b", "c", "d"))
		c.must(200, "POST r/changes?wait=30s", `{"replace":[{"old":"b","new":{"id":"x","addr":"x"}}]}`)
		moves := fetch[wire.Diff](c, 200, "GET r/diff?from=2", "").Ranges
		require.NotEmpty(t, moves)
		for _, move := range moves {
			move.From[slices.Index(move.From, "b")] = "x"
			require.Equal(t, move.From, move.To, placement)
		}
		c.must(204, "DELETE r?force=true", "")
	}
}

func TestNginxRingFollowsANewAddress(t *testing.T) {
	c := serve(t)
	owners := func(name string) (list []string) {
		for _, route := range fetch[wire.Routes](c, 200, "POST "+name+"/lookup", `{"keys":["a","b","c","d","e","f","g","h","i","j","k","l"]}`).Routes {
			list = append(list, route.Owner)
		}
		return list
	}
	for name, addr := range map[string]string{"moved": "10.0.0.2:80", "fresh": "10.0.0.9:80"} {
		c.must(201, "PUT "+name, `{"placement":"nginx"}`)
		c.must(200, "POST "+name+"/changes?wait=30s", `{"join":[{"id":"a","addr":"10.0.0.1:80"},{"id":"b","addr":"`+addr+`"}]}`)
	}
	require.NotEqual(t, owners("fresh"), owners("moved"))
	c.must(202, "PUT moved/nodes/b", `{"addr":"10.0.0.9:80"}`)
	c.reaches("moved", ring.Transfer) // keys move between nodes that are up, so the overlap holds
	c.must(200, "PUT moved", `{"overlap":"0s"}`)
	c.reaches("moved", ring.Stable)
	assert.Equal(t, owners("fresh"), owners("moved"))
}

func TestARequestThatArrivesTwiceIsOneChange(t *testing.T) {
	c := serve(t)
	c.timed("a", "b")
	c.must(200, "PUT r/nodes/c?wait=30s", `{"addr":"c:1"}`)
	c.must(200, "PUT r", `{"overlap":"1h"}`)
	// Without the id, the second would be refused, since the first has not ended.
	const rollback = `{"rollback":2,"request_id":"once"}`
	first := fetch[change.Status](c, 202, "POST r/changes", rollback)
	again := fetch[change.Status](c, 202, "POST r/changes", rollback)
	assert.Equal(t, first.ID, again.ID)
	assert.Equal(t, "once", again.RequestID)
}
