package server_test

import (
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

func TestTheNodeRoleRemovesAtMostAThirdAndNeverTheLast(t *testing.T) {
	t.Parallel()
	s := startWithCredentials(t)
	ringtest.Create(t, s.Admin, "four", ringtest.Timed(time.Hour), ringtest.IDs(4)...)
	ringtest.Create(t, s.Admin, "one", ringtest.Timed(0), "n1")
	expect := func(status int, as, line, body, says string) {
		t.Helper()
		got := s.call(as, line, body)
		require.Equal(t, status, got.status, "%s %s: %s", line, body, got.body)
		require.Contains(t, got.body, says)
	}
	for _, query := range []string{"?dry_run=true", ""} {
		expect(http.StatusForbidden, "node", "POST /v1/rings/four/changes"+query, `{"leave":["n1","n2","n3"]}`, "1 of this ring's 4")
		expect(http.StatusForbidden, "node", "PUT /v1/rings/four/nodes/n1"+query, `{"weight":1000000}`, "next to no keys")
		expect(http.StatusUnprocessableEntity, "node", "POST /v1/rings/four/changes"+query, `{"update":[{"id":"n1","weight":0},{"id":"n2","weight":0}]}`, "positive")
		expect(http.StatusForbidden, "node", "DELETE /v1/rings/one/nodes/n1"+query, "", "never removes the last")
	}
	expect(http.StatusAccepted, "node", "DELETE /v1/rings/four/nodes/n1", "", `"id":"2"`)
	expect(http.StatusAccepted, "node", "DELETE /v1/rings/four/nodes/n1", "", `"id":"2"`)
	s.Restart() // who asked is stored with the change
	s.client.CloseIdleConnections()
	expect(http.StatusTooManyRequests, "node", "DELETE /v1/rings/four/nodes/n2", "", "open changes remove n1 already")

	expect(http.StatusAccepted, "operator", "POST /v1/rings/four/changes", `{"leave":["n2","n3"]}`, "leave n2, n3")
	expect(http.StatusOK, "operator", "DELETE /v1/rings/one/nodes/n1?wait=1m", "", `"done"`)
}

func TestNodesThatLeaveAtOnceAllGoButTheLast(t *testing.T) {
	t.Parallel()
	s := startWithCredentials(t)
	ctx := ringtest.Context(t)
	ringtest.Create(t, s.Admin, "live", change.Settings{Partitions: 64})
	var nodes []*node.Node
	for _, id := range ringtest.IDs(4) {
		n, err := node.Start(ctx, node.Config{Endpoints: []string{s.URL}, Ring: "live", Token: s.tokens["node"], ID: id, Addr: id + ".test:1", Stateless: true})
		require.NoError(t, err)
		defer n.Close()
		require.NoError(t, n.Ready(ctx))
		nodes = append(nodes, n)
	}
	statuses := make([]int, len(nodes))
	var leaves sync.WaitGroup
	for i, n := range nodes {
		leaves.Go(func() { statuses[i] = admin.StatusOf(n.Leave(ctx)) })
	}
	leaves.Wait()
	assert.ElementsMatch(t, []int{0, 0, 0, http.StatusForbidden}, statuses)
	r, err := s.Admin.Ring(ctx, "live")
	require.NoError(t, err)
	assert.Len(t, r.Nodes, 1)
}
