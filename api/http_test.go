package api_test

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/e2e/openapitest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
	"github.com/ringward/ringward/server"
)

// curl talks to a real server as the program of that name does.
type curl struct {
	*ringtest.Server
	t *testing.T
}

func serve(t *testing.T) curl {
	t.Parallel()
	return curl{start(t), t}
}

// start starts a server whose every reply is checked against its OpenAPI document.
func start(t *testing.T, adjust ...func(*server.Config)) *ringtest.Server {
	return ringtest.Start(t, append(adjust, openapitest.New(t).Install)...)
}

// raw sends "METHOD path", with the path relative to /v1/rings/ unless it starts with a slash.
func (c curl) raw(call, body string) (status int, contentType string, data []byte) {
	c.t.Helper()
	method, path, _ := strings.Cut(call, " ")
	if !strings.HasPrefix(path, "/") {
		path = "/v1/rings/" + path
	}
	req, err := http.NewRequestWithContext(ringtest.Context(c.t), method, c.URL+path, strings.NewReader(body))
	require.NoError(c.t, err)
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	res, err := http.DefaultClient.Do(req)
	require.NoError(c.t, err)
	defer res.Body.Close()
	data, err = io.ReadAll(res.Body)
	require.NoError(c.t, err)
	return res.StatusCode, res.Header.Get("Content-Type"), data
}

func (c curl) must(status int, call, body string) []byte {
	c.t.Helper()
	got, _, data := c.raw(call, body)
	require.Equal(c.t, status, got, "%s: %s", call, data)
	return data
}

// refuses requires a problem document whose detail has these words.
func (c curl) refuses(status int, call, body string, words ...string) {
	c.t.Helper()
	got, contentType, data := c.raw(call, body)
	var p wire.Problem
	assert.Equal(c.t, status, got, "%s %.80s: %.300s", call, body, data)
	assert.Equal(c.t, "application/problem+json", contentType, call)
	assert.NoError(c.t, json.Unmarshal(data, &p), call)
	assert.Equal(c.t, status, p.Status, call)
	for _, word := range words {
		assert.Contains(c.t, p.Detail, word, "%s %.80s", call, body)
	}
}

func fetch[T any](c curl, status int, call, body string) (out T) {
	c.t.Helper()
	require.NoError(c.t, json.Unmarshal(c.must(status, call, body), &out))
	return out
}

// ring returns ring r.
func (c curl) ring() wire.Ring {
	c.t.Helper()
	return fetch[wire.Ring](c, 200, "GET r", "")
}

// timed creates ring r with no overlap and these members.
func (c curl) timed(ids ...string) {
	c.t.Helper()
	ringtest.Create(c.t, c.Admin, "r", ringtest.Timed(0), ids...)
}

func sharesOf(r wire.Ring) map[string]float64 {
	shares := map[string]float64{}
	for _, n := range r.Nodes {
		shares[n.ID] = n.Share
	}
	return shares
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

func TestBadInputIsRefusedByNameAndChangesNothing(t *testing.T) {
	c := serve(t)
	c.timed("a", "b")
	c.must(201, "PUT t", `{"placement":"tokens","handoff":"timed"}`)
	c.must(200, "PUT t/nodes/first?wait=30s", `{"addr":"x:1","tokens":["100"]}`)
	state := func() string {
		return string(c.must(200, "GET /v1/rings", "")) + string(c.must(200, "GET r/changes", "")) + string(c.must(200, "GET t/changes", ""))
	}
	before := state()
	for _, bad := range []struct {
		status           int
		call, body, word string
	}{
		{422, "PUT Bad", ``, "lower-case"},
		{422, "PUT a%2Fb", ``, "ring name"},
		{422, "PUT x", `{"partitions":0}`, "partitions"},
		{422, "PUT x", `{"partitions":1048577}`, "1048576"},
		{422, "PUT x", `{"handoff":"polite"}`, "handoff"},
		{422, "PUT x", `{"handoff":"exclusive","replicas":2}`, "replicas must be 1"},
		{422, "PUT x", `{"overlap":"soon"}`, "not a duration"},
		{422, "PUT x", `{"overlap":30}`, "overlap"},
		{422, "PUT x", `{"lease_ttl":"-1s"}`, "lease_ttl"},
		{422, "PUT x", `{"hash":"sha1"}`, "xxh64"},
		{422, "PUT x", `{"partitons":8}`, "partitons"},
		{409, "PUT r", `{"partitions":8,"overlap":"1s"}`, "partitions 16384"},
		{422, "PUT r", `{"replicas":17,"overlap":"1s"}`, "replicas"},
		{409, "DELETE r", ``, "members"},
		{404, "GET nope", ``, `no ring "nope"`},
		{404, "PUT nope/nodes/a", `{"addr":"x"}`, `no ring "nope"`},
		{404, "GET r/nodes/a/b/c/d", ``, "no such path"},
		{405, "PATCH r", ``, "PUT"},
		{422, "PUT r/nodes/c", `{}`, "addr is missing"},
		{422, "PUT r/nodes/c", `{"addr":"x","weight":0}`, "weight"},
		{422, "PUT r/nodes/a", `{"weight":-1}`, "weight"},
		{422, "PUT r/nodes/a", `{"weight":"NaN"}`, "weight"},
		{400, "PUT r/nodes/a", `{"weight":null}`, "weight"},
		{400, "PUT r/nodes/a", `{"weight":1e999}`, "1e999"},
		{422, "PUT r/nodes/c", `{"addr":"x\n}"}`, "printable"},
		{400, "PUT r/nodes/c", "{\"addr\":\"\xff\"}", "UTF-8"},
		{400, "PUT r/nodes/c", `{"addr":"x"} {}`, "goes on"},
		{400, "PUT r/nodes/c", `{"addr":`, "EOF"},
		{422, "PUT r/nodes/c%1B", `{"addr":"x"}`, "printable"},
		{422, "PUT r/nodes/" + strings.Repeat("c", ring.MaxText+1), `{"addr":"x"}`, "255"},
		{422, "PUT r/nodes/c", `{"addr":"x","tokens":["1"]}`, "tokens"},
		{422, "PUT r/nodes/c?dryrun=true", `{"addr":"x"}`, "dryrun"},
		{422, "PUT r/nodes/c?wait=long", `{"addr":"x"}`, "wait"},
		{422, "PUT t/nodes/second", `{"addr":"x","tokens":["100"]}`, `"first"`},
		{422, "PUT t/nodes/second", `{"addr":"x","tokens":["100"]}`, `"second"`},
		{422, "PUT t/nodes/second", `{"addr":"x","tokens":["18446744073709551616"]}`, "whole number"},
		{422, "POST r/changes", `{}`, "nothing"},
		{422, "POST r/changes", `{"join":[{"id":"c","addr":"x"}],"leave":["c"]}`, "twice"},
		{422, "POST r/changes", `{"join":[{"id":"c","addr":"x"},{"id":"d"}]}`, `"d"`},
		{409, "POST r/changes", `{"update":[{"id":"c","weight":2}]}`, "not a member"},
		{409, "POST r/changes", `{"leave":["a"],"if_epoch":1}`, "plan again"},
		{404, "POST r/changes", `{"rollback":99}`, "no epoch 99"},
		{404, "GET r/changes/99", ``, "no change 99"},
		{409, "POST r/changes/1/abort", ``, "done already"},
		{409, "POST r/nodes/a/lease", `{"storage_id":"d"}`, "timed"},
		{422, "GET r/lookup", ``, "key"},
		{422, "GET r/lookup?key=a&hash=1", ``, "either"},
		{422, "GET r/lookup?hash=-1", ``, "whole number"},
		{422, "GET r/lookup?key=a&epoc=1", ``, "epoc"},
		{422, "GET r/lookup?key=100%", ``, "percent-encoded"},
		{404, "GET r/lookup?key=a&epoch=99", ``, "no epoch 99"},
		{422, "POST r/lookup", `{"keys":[1]}`, "keys"},
		{422, "POST r/lookup", `{"keys":[null]}`, "strings"},
		{422, "POST r/lookup", `{"key":["a"]}`, `"key"`},
		{422, "POST r/lookup", `{"keys":[` + strings.Repeat(`"a",`, wire.MaxKeys) + `"a"]}`, "10000"},
	} {
		c.refuses(bad.status, bad.call, bad.body, bad.word)
	}
	assert.Equal(t, before, state())
}

func (c curl) run(batch change.Batch) change.Status {
	c.t.Helper()
	return ringtest.Run(c.t, c.Admin, "r", batch)
}

func (c curl) until(name, what string, done func(*ring.Ring) bool) *ring.Ring {
	c.t.Helper()
	return ringtest.Until(c.t, ringtest.Dial(c.t, client.Config{Endpoints: []string{c.URL}, Ring: name}), what, done)
}

func (c curl) reaches(name string, phase ring.Phase) *ring.Ring {
	c.t.Helper()
	return c.until(name, string(phase), func(r *ring.Ring) bool { return r.Phase() == phase })
}
