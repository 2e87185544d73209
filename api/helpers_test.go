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
