package server_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

func TestATiedCredentialActsOnlyAsItsNodes(t *testing.T) {
	t.Parallel()
	s := startWithCredentials(t)
	ctx := ringtest.Context(t)
	c, token, err := access.New("fleet", access.Node, nil, "kv/*")
	require.NoError(t, err)
	require.NoError(t, access.Add(s.file, c))
	s.tokens["fleet"] = token
	s.awaitStatus("fleet", http.StatusOK)
	assert.JSONEq(t, `{"name":"fleet","role":"node","rings":[],"nodes":["kv/*"]}`, s.call("fleet", "GET /v1/whoami", "").body)

	ringtest.Create(t, s.Admin, "live", change.Settings{})
	start := func(id, as string) *node.Node {
		n, err := node.Start(ctx, node.Config{Endpoints: []string{s.URL}, Ring: "live", Token: s.tokens[as], ID: id, Addr: "node.test:1", Stateless: true})
		require.NoError(t, err)
		t.Cleanup(func() { _ = n.Close() })
		require.NoError(t, n.Ready(ctx))
		return n
	}
	start("other", "node")
	own := start("kv/1", "fleet")

	before, err := s.Admin.Changes(ctx, "live", 100)
	require.NoError(t, err)
	for _, request := range [][2]string{
		{"PUT /v1/rings/live/nodes/other", `{"addr":"elsewhere.test:1"}`},
		{"PUT /v1/rings/live/nodes/new", `{"addr":"new.test:1"}`},
		{"DELETE /v1/rings/live/nodes/other", ""},
		{"DELETE /v1/rings/live/nodes/other?dry_run=true", ""},
		{"POST /v1/rings/live/changes", `{"leave":["kv/1","other"]}`},
		{"POST /v1/rings/live/changes", `{"join":[{"id":"new","addr":"new.test:1"}]}`},
		{"POST /v1/rings/live/changes", `{"update":[{"id":"other","weight":2}]}`},
		{"POST /v1/rings/live/nodes/other/lease", `{"stateless":true}`},
		{"POST /v1/rings/live/nodes/kv%252F1/lease", `{"stateless":true}`},
		{"PUT /v1/rings/live/nodes/other/lease/1", `{"ack":1}`},
		{"DELETE /v1/rings/live/nodes/other/lease/1", ""},
		{"POST /v1/rings/live/load", `{"reporter":"other"}`},
	} {
		got := s.call("fleet", request[0], request[1])
		assert.Equal(t, http.StatusForbidden, got.status, request)
		assert.Contains(t, got.body, "tied to the nodes kv/*", request)
	}
	assert.Equal(t, http.StatusForbidden, s.call("fleet", "POST /v1/rings/live/changes/1/abort", "").status)
	after, err := s.Admin.Changes(ctx, "live", 100)
	require.NoError(t, err)
	assert.Equal(t, before, after)

	assert.Equal(t, http.StatusOK, s.call("fleet", "POST /v1/rings/live/load", `{"reporter":"kv/1"}`).status)
	require.NoError(t, own.Leave(ctx))
}
