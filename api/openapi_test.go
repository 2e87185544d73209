package api_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/e2e/openapitest"
	"github.com/ringward/ringward/internal/addrtest"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringtest"
	"github.com/ringward/ringward/server"
)

func TestMain(m *testing.M) { etcdtest.Main(m) }

// A new operation, or a new status of one, fails this test until it is called here.
func TestEveryReplyInTheOpenAPIDocumentIsGiven(t *testing.T) {
	t.Parallel()
	checker := openapitest.New(t)
	c := curl{ringtest.Start(t, checker.Install), t}

	c.must(201, "PUT r", `{"handoff": "timed", "overlap": "0s"}`)
	c.must(200, "PUT r", `{}`)
	c.must(200, "PUT r/nodes/a?wait=1m", `{"addr": "a.test:80"}`)
	watch, err := http.Get(c.URL + "/v1/rings/r/watch")
	require.NoError(t, err)
	c.must(200, "POST r/changes?dry_run=true", `{"join": [{"id": "b", "addr": "b.test:80"}], "leave": ["a"]}`)
	c.must(200, "POST r/changes?wait=1m", `{"join": [{"id": "b", "addr": "b.test:80"}, {"id": "c", "addr": "c.test:80"}]}`)
	c.must(200, "DELETE r/nodes/c?wait=1m", "")
	c.must(200, "POST r/lookup", `{"keys": ["k"]}`)
	c.must(200, "POST r/load", `{"reporter": "p", "partitions": [{"partition": 0, "rate": 1}], "keys": [{"key": "k", "rate": 1}]}`)

	// With this overlap, changes stay open.
	c.must(200, "PUT r", `{"overlap": "1h"}`)
	c.must(202, "PUT r/nodes/d", `{"addr": "d.test:80"}`)
	c.must(202, "DELETE r/nodes/a", "")
	c.must(202, "POST r/changes", `{"leave": ["d"]}`)
	for _, path := range []string{
		"/healthz", "/readyz", "/metrics", "/openapi.json", "/v1/whoami", "/v1/backup", "/v1/cluster", "/v1/rings",
		"r", "r/changes", "r/changes/1", "r/epochs", "r/epochs/1", "r/diff?from=1&to=2", "r/lookup?key=k", "r/tenures?key=k",
		"r/ranges", "r/partitions", "r/partitions/0", "r/snapshot", "r/overview", "r/availability", "r/stoppable?node=a&node=b", "r/load",
	} {
		c.must(200, "GET "+path, "")
	}

	c.must(201, "PUT s", `{}`)
	granted := fetch[wire.Lease](c, 200, "POST s/nodes/a/lease", `{"storage_id": "disk"}`)
	c.must(200, "PUT s/nodes/a/lease/"+granted.ID, "")
	c.must(204, "DELETE s/nodes/a/lease/"+granted.ID, "")
	c.must(202, "PUT s/nodes/b", `{"addr": "b.test:80"}`)
	c.must(200, "POST s/changes/1/abort", "")
	c.must(200, "POST s/pause?wait=1m", "")
	c.must(200, "POST s/unpause?wait=1m", "")
	c.must(200, "POST s/repair?wait=1m", "")
	c.must(200, "GET s/repair", "")
	c.must(200, "POST s/repair/abort", "")
	c.must(204, "DELETE s", "")

	c.must(200, "GET /v1/credentials", "")
	// The first credential ends the calls without one, so it is stored on a coordinator of its own.
	closing := ringtest.Start(t, checker.Install)
	token, err := closing.Admin.CreateCredential(t.Context(), "first", wire.Rights{Role: "operator"})
	require.NoError(t, err)
	operator, err := admin.New(admin.Config{Endpoints: []string{closing.URL}, Token: token})
	require.NoError(t, err)
	defer operator.Close()
	for range 2 {
		require.NoError(t, operator.PutCredential(t.Context(), "app", wire.NewCredential{Rights: wire.Rights{Role: "reader"}, SHA256: strings.Repeat("1", 64)}))
	}
	_, err = operator.RevokeCredential(t.Context(), "app", false)
	require.NoError(t, err)
	require.NoError(t, operator.DisableCredentials(t.Context()))

	// An abort stays open only while nobody leads.
	leaderless := curl{ringtest.Start(t, checker.Install, withoutLeader(t)), t}
	leaderless.must(201, "PUT s", `{}`)
	leaderless.must(202, "PUT s/nodes/b", `{"addr": "b.test:80"}`)
	leaderless.must(202, "POST s/changes/1/abort", "")
	leaderless.must(202, "POST s/repair", "")
	leaderless.must(202, "POST s/pause", "")
	leaderless.must(202, "POST s/unpause", "")

	leaderless.must(200, "GET /v1/coordinators", "")
	leaderless.must(200, "GET /v1/coordinators/proof?nonce=n", "")

	member := curl{ringtest.Start(t, checker.Install, asMember(t)), t}
	peer := addrtest.Free(t)
	member.must(200, "PUT /v1/cluster/members/"+peer, "")
	member.must(204, "DELETE /v1/cluster/members/"+peer, "")

	require.NoError(t, watch.Body.Close())
	require.EventuallyWithT(t, func(t *assert.CollectT) { assert.Empty(t, checker.Unseen()) }, ringtest.Patience, 10*time.Millisecond)
}

// asMember makes a server the first member of a cluster.
func asMember(t *testing.T) func(*server.Config) {
	config := ringstore.Config{DataDir: t.TempDir()}
	lone, err := ringstore.Open(t.Context(), config)
	require.NoError(t, err)
	lone.Close()
	config.Cluster.Peer = addrtest.Free(t)
	return func(c *server.Config) { c.Store = config }
}

// withoutLeader puts a server on an etcd in which one that does nothing has been elected.
func withoutLeader(t *testing.T) func(*server.Config) {
	m := etcdtest.Lone(t)
	etcd := m.Client()
	term, err := etcd.Grant(t.Context(), 3600)
	require.NoError(t, err)
	_, err = etcd.Put(t.Context(), ringstore.DefaultPrefix+"leader", "idle", clientv3.WithLease(term.ID))
	require.NoError(t, err)
	return func(config *server.Config) { config.Store.Endpoints = []string{m.URL} }
}

func TestOpenAPIDescribesALeaseInAPathAsAString(t *testing.T) {
	c := serve(t)
	type parameter struct {
		Name   string
		Schema struct{ Type json.RawMessage }
	}
	doc := fetch[struct {
		Paths map[string]map[string]struct{ Parameters []parameter }
	}](c, 200, "GET /openapi.json", "")
	lease := parameter{Name: "lease"}
	lease.Schema.Type = json.RawMessage(`"string"`)
	for _, method := range []string{"put", "delete"} {
		assert.Contains(t, doc.Paths["/v1/rings/{ring}/nodes/{id}/lease/{lease}"][method].Parameters, lease)
	}
	c.must(201, "PUT r", `{}`)
	c.refuses(422, "PUT r/nodes/a/lease/7.5e18", "", "lease")
	c.refuses(422, "DELETE r/nodes/a/lease/99999999999999999999", "", "too large")
}

func TestOpenAPIDescribesHashesAsStrings(t *testing.T) {
	c := serve(t)
	type schema struct {
		Properties map[string]struct{ Type json.RawMessage }
	}
	doc := fetch[struct {
		OpenAPI    string
		Paths      map[string]json.RawMessage
		Components struct{ Schemas map[string]schema }
	}](c, 200, "GET /openapi.json", "")
	assert.Equal(t, "3.1.0", doc.OpenAPI)
	assert.Contains(t, string(doc.Paths["/v1/rings/{ring}/watch"]), "text/event-stream")
	assert.JSONEq(t, `"string"`, string(doc.Components.Schemas["Route"].Properties["hash"].Type))
	assert.JSONEq(t, `"string"`, string(doc.Components.Schemas["Range"].Properties["first"].Type))
}
