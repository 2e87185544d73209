package server_test

import (
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api"
	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

// routes says, apart from the code, who may call what.
var routes = map[string]string{
	"GET /":              "anyone",
	"GET /console/:file": "anyone",
	"GET /healthz":       "anyone",
	"GET /readyz":        "anyone",
	"GET /openapi.json":  "anyone",

	"GET /v1/coordinators/proof": "anyone",
	"GET /v1/coordinators":       "reader",

	"GET /metrics":                              "reader",
	"GET /v1/whoami":                            "reader",
	"GET /v1/cluster":                           "reader",
	"GET /v1/rings":                             "reader",
	"GET /v1/rings/:ring":                       "reader",
	"GET /v1/rings/:ring/availability":          "reader",
	"GET /v1/rings/:ring/changes":               "reader",
	"GET /v1/rings/:ring/changes/:id":           "reader",
	"GET /v1/rings/:ring/diff":                  "reader",
	"GET /v1/rings/:ring/epochs":                "reader",
	"GET /v1/rings/:ring/epochs/:n":             "reader",
	"GET /v1/rings/:ring/load":                  "reader",
	"GET /v1/rings/:ring/lookup":                "reader",
	"POST /v1/rings/:ring/lookup":               "reader",
	"GET /v1/rings/:ring/overview":              "reader",
	"GET /v1/rings/:ring/ranges":                "reader",
	"GET /v1/rings/:ring/partitions":            "reader",
	"GET /v1/rings/:ring/partitions/:partition": "reader",
	"GET /v1/rings/:ring/snapshot":              "reader",
	"GET /v1/rings/:ring/stoppable":             "reader",
	"GET /v1/rings/:ring/tenures":               "reader",
	"GET /v1/rings/:ring/watch":                 "reader",

	"PUT /v1/rings/:ring/nodes/:id":                 "node",
	"DELETE /v1/rings/:ring/nodes/:id":              "node",
	"POST /v1/rings/:ring/changes":                  "node",
	"POST /v1/rings/:ring/load":                     "node",
	"POST /v1/rings/:ring/nodes/:id/lease":          "node",
	"PUT /v1/rings/:ring/nodes/:id/lease/:lease":    "node",
	"DELETE /v1/rings/:ring/nodes/:id/lease/:lease": "node",

	"PUT /v1/rings/:ring":                    "operator",
	"DELETE /v1/rings/:ring":                 "operator",
	"POST /v1/rings/:ring/changes/:id/abort": "operator",
	"POST /v1/rings/:ring/repair":            "operator",
	"GET /v1/rings/:ring/repair":             "reader",
	"POST /v1/rings/:ring/repair/abort":      "operator",
	"POST /v1/rings/:ring/pause":             "operator",
	"POST /v1/rings/:ring/unpause":           "operator",

	"PUT /v1/cluster/members/:peer":      "operator of all rings",
	"DELETE /v1/cluster/members/:peer":   "operator of all rings",
	"GET /v1/credentials":                "operator of all rings",
	"PUT /v1/credentials/:credential":    "operator of all rings",
	"DELETE /v1/credentials/:credential": "operator of all rings",
	"POST /v1/credentials/disable":       "operator of all rings",

	"GET /v1/backup": "operator of all rings",
}

// bodies are for the routes that look at a body before they look at the caller's rings.
var bodies = map[string]string{"PUT /v1/credentials/:credential": `{"role": "reader"}`}

var fillPath = strings.NewReplacer(":credential", "c", ":ring", "r", ":id", "1", ":n", "1", ":lease", "1", ":partition", "1", ":file", "none")

func TestEveryRouteWithEveryRole(t *testing.T) {
	var served []string
	for _, r := range api.New(nil, api.Config{}).(*gin.Engine).Routes() {
		served = append(served, r.Method+" "+r.Path)
	}
	require.ElementsMatch(t, slices.Collect(maps.Keys(routes)), served, "a new route needs a row in the table")

	s := startWithCredentials(t)
	s.addCredential("elsewhere", access.Operator, "other", "rr")
	s.addCredential("here", access.Operator, "r")
	s.tokens["stranger"] = "rw_" + strings.Repeat("A", 26)
	allowed := map[string][]string{
		"anyone":                {"", "stranger", "reader", "node", "operator", "here", "elsewhere"},
		"reader":                {"reader", "node", "operator", "here", "elsewhere"},
		"node":                  {"node", "operator", "here", "elsewhere"},
		"operator":              {"operator", "here", "elsewhere"},
		"operator of all rings": {"operator"},
	}
	for route, need := range routes {
		for _, as := range allowed["anyone"] {
			response := s.send(as, fillPath.Replace(route), bodies[route])
			require.NoError(t, response.Body.Close())
			got := response.StatusCode
			switch {
			case need != "anyone" && (as == "" || as == "stranger"):
				assert.Equal(t, 401, got, "%s as %q", route, as)
				assert.Contains(t, response.Header.Get("WWW-Authenticate"), "Bearer")
			case !slices.Contains(allowed[need], as), as == "elsewhere" && strings.Contains(route, ":ring"):
				assert.Equal(t, 403, got, "%s as %q", route, as)
			default:
				assert.True(t, got != 401 && got != 403 && got < 500, "%s as %q: %d", route, as, got)
			}
		}
	}
	assert.NotContains(t, s.log.String(), "rw_")
}

func TestRouteWithoutRoleIsNotServed(t *testing.T) {
	engine := api.New(nil, api.Config{}).(*gin.Engine)
	engine.GET("/forgotten", func(*gin.Context) { t.Error("the handler ran") })
	assert.Equal(t, 500, serveOne(engine, "/forgotten").Code)
}

func TestNodeRole(t *testing.T) {
	t.Parallel()
	s := startWithCredentials(t)
	before, err := s.Admin.Ring(t.Context(), "r")
	require.NoError(t, err)
	for _, body := range []string{
		`{"leave":["a"],"force":true}`, `{"replicas":2}`, `{"rebalance":true}`, `{"rollback":1}`, `{"resume":true}`,
		`{"settings":{"overlap":"1s"}}`, `{"replace":[{"old":"a","new":{"id":"c","addr":"c:1"}}]}`,
		`{"layout":[{"first":"0","last":"18446744073709551615","owners":["a"]}]}`, `{"leave":["a"],"FORCE":true}`,
	} {
		for _, query := range []string{"", "?dry_run=true"} {
			assert.Contains(t, []int{403, 422}, s.call("node", "POST /v1/rings/r/changes"+query, body).status, body)
		}
		if !strings.Contains(body, "FORCE") {
			assert.Contains(t, s.call("node", "POST /v1/rings/r/changes", body).body, "needs operator")
		}
	}
	assert.Equal(t, 403, s.call("node", "DELETE /v1/rings/r/nodes/a?force=true", "").status)
	after, err := s.Admin.Ring(t.Context(), "r")
	require.NoError(t, err)
	assert.Equal(t, before, after)

	got := s.call("node", "POST /v1/rings/r/changes?wait=1m", `{"join":[{"id":"c","addr":"c:1"}],"update":[{"id":"b","addr":"b:2"}],"leave":["a"],"reason":"why"}`)
	assert.Equal(t, 200, got.status)
	assert.Contains(t, got.body, `"by":"node"`)
	assert.Contains(t, s.call("reader", "GET /v1/rings/r/epochs", "").body, `"by":"operator"`)
}

func TestNodeLibraryNeedsOnlyTheNodeRole(t *testing.T) {
	t.Parallel()
	s := startWithCredentials(t)
	ctx := ringtest.Context(t)
	s.addCredential("fleet", access.Node, "live")
	ringtest.Create(t, s.Admin, "live", change.Settings{})
	var last *node.Node
	for _, id := range []string{"a", "b"} {
		n, err := node.Start(ctx, node.Config{Endpoints: []string{s.URL}, Ring: "live", Token: s.tokens["fleet"], ID: id, Addr: id + ".test:1", Stateless: true})
		require.NoError(t, err)
		defer n.Close()
		require.NoError(t, n.Ready(ctx))
		last = n
	}
	require.NoError(t, last.Leave(ctx))
	assert.NotRegexp(t, `status=40[13] `, strings.ReplaceAll(s.log.String(), "route=whoami status=401", ""))
}

func TestLimitedCredentialLearnsOfNoOtherRing(t *testing.T) {
	t.Parallel()
	s := startWithCredentials(t)
	ringtest.Create(t, s.Admin, "secret", ringtest.Timed(0), "secret-node")
	s.addCredential("one", access.Reader, "r")
	for call, own := range map[string]string{"GET /v1/rings": `"name":"r"`, "GET /metrics": `ring="r"`} {
		assert.Contains(t, s.call("reader", call, "").body, "secret")
		assert.NotContains(t, s.call("one", call, "").body, "secret")
		assert.Contains(t, s.call("one", call, "").body, own)
	}
	absent := s.call("one", "GET /v1/rings/absent", "")
	for _, name := range []string{"secret", "%73ecret", "r%2F..%2Fsecret"} {
		assert.Equal(t, absent.body, s.call("one", "GET /v1/rings/"+name, "").body)
	}
	assert.JSONEq(t, `{"name":"one","role":"reader","rings":["r"]}`, s.call("one", "GET /v1/whoami", "").body)
	assert.JSONEq(t, `{"name":"node","role":"node","rings":[]}`, s.call("node", "GET /v1/whoami", "").body)
}

func TestTokenGoesOnlyInItsHeader(t *testing.T) {
	t.Parallel()
	s := startWithCredentials(t)
	token := s.tokens["reader"]
	assert.Equal(t, 200, s.call("", "GET /v1/rings", "", "Authorization: bearer  "+token).status)
	for _, got := range []reply{
		s.call("", "GET /v1/rings?access_token="+token, ""),
		s.call("", "GET /v1/rings", "", "Authorization: "+token),
		s.call("", "GET /v1/rings", "", "Authorization: Basic "+token),
		s.call("", "GET /v1/rings", "", "Authorization: Bearer "+token+"x"),
		s.call("", "GET /v1/rings", "", "Authorization: Bearer"),
	} {
		assert.Equal(t, 401, got.status)
		assert.NotContains(t, got.body, token)
	}
	stored, err := os.ReadFile(s.file)
	require.NoError(t, err)
	assert.NotContains(t, string(stored)+s.log.String(), token[3:])
}

func TestRevocation(t *testing.T) {
	t.Parallel()
	s := startWithCredentials(t)
	revoked, kept := s.send("reader", "GET /v1/rings/r/watch", ""), s.send("node", "GET /v1/rings/r/watch", "")
	defer revoked.Body.Close()
	defer kept.Body.Close()
	require.NoError(t, access.Revoke(s.file, "reader"))
	_, err := io.Copy(io.Discard, revoked.Body)
	require.NoError(t, err, "the stream must end")
	assert.Equal(t, 401, s.call("reader", "GET /v1/rings/r/lookup?key=k", "").status)
	s.awaitMetric("node", "ringward_watchers 1")

	// A damaged or missing file neither opens the coordinator nor locks the fleet out.
	good, err := os.ReadFile(s.file)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(s.file, good[:len(good)/2], 0o600))
	s.awaitMetric("node", "ringward_credentials_stale 1")
	assert.Equal(t, 401, s.call("", "GET /v1/rings", "").status)
	require.NoError(t, os.WriteFile(s.file, good, 0o600))
	s.awaitMetric("node", "ringward_credentials_stale 0")

	require.NoError(t, access.Revoke(s.file, "node"))
	require.NoError(t, access.Revoke(s.file, "operator"))
	s.awaitStatus("operator", http.StatusUnauthorized)
	assert.Equal(t, 401, s.call("", "GET /v1/rings", "").status, "no credentials left is not the same as none asked for")
}
