package api_test

import (
	"fmt"
	"net/url"
	"testing"

	"github.com/cespare/xxhash/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ringtest"
)

func TestRESTAndTheClientAgreeWhileRangesMove(t *testing.T) {
	c := serve(t)
	c.must(201, "PUT r", `{"handoff":"timed","overlap":"1h","replicas":2}`)
	c.run(ringtest.Join("a", "b", "c"))
	c.must(202, "PUT r/nodes/d", `{"addr":"d"}`)
	r := c.reaches("r", ring.Transfer)

	keys := []string{"", "a b+c&d", "ключ"}
	for len(keys) < wire.MaxKeys {
		keys = append(keys, fmt.Sprint("key:", len(keys)))
	}
	batch, err := c.Admin.Lookup(t.Context(), "r", keys, admin.When{})
	require.NoError(t, err)
	require.Len(t, batch.Routes, len(keys))
	moving := 0
	for i, route := range batch.Routes {
		local := r.Route(keys[i])
		require.Equal(t, xxhash.Sum64String(keys[i]), route.Hash)
		require.Equal(t, local.Version, route.Version)
		require.Equal(t, local.Read()[0].ID, route.Owner)
		require.Len(t, route.Write, len(local.Write()))
		if route.New != nil {
			moving++
			require.Equal(t, route.Old, route.Read)
			require.Subset(t, route.Write, append(route.Old, route.New...))
		}
		if i < 10 {
			assert.Equal(t, route, fetch[wire.Route](c, 200, "GET r/lookup?key="+url.QueryEscape(keys[i]), ""))
		}
	}
	assert.InDelta(t, c.ring().Moving, float64(moving)/float64(len(keys)), 0.03)
}

func TestOnePartitionOneNode(t *testing.T) {
	c := serve(t)
	c.must(201, "PUT r", `{"handoff":"timed","partitions":1}`)
	c.refuses(409, "POST r/lookup", `{"keys":["k"]}`, "no members")
	c.run(ringtest.Join("a"))
	assert.JSONEq(t, `{"epoch":2,"ranges":[{"first":"0","last":"18446744073709551615","version":2,"owners":["a"]}]}`,
		string(c.must(200, "GET r/ranges", "")))
	assert.JSONEq(t, `{"epoch":2,"hash":"18446744073709551615","version":2,"owner":"a","read":["a"],"write":["a"],"addrs":{"a":"a.test:80"}}`,
		string(c.must(200, "GET r/lookup?hash=18446744073709551615", "")))
}

func TestExplicitTokens(t *testing.T) {
	c := serve(t)
	c.must(201, "PUT r", `{"placement":"tokens","handoff":"timed","overlap":"0s"}`)
	c.must(200, "POST r/changes?wait=30s", `{"join":[{"id":"A","addr":"a","tokens":["10"]},{"id":"B","addr":"b","tokens":["30"]},
		{"id":"C","addr":"c","tokens":["55"]},{"id":"D","addr":"d","tokens":["80"]}]}`)
	for hash, owner := range map[string]string{"42": "C", "72": "D", "93": "A", "30": "B"} {
		assert.Equal(t, owner, fetch[wire.Route](c, 200, "GET r/lookup?hash="+hash, "").Owner, hash)
	}
	c.must(200, "PUT r/nodes/E?wait=30s", `{"addr":"e","tokens":["45"]}`)
	assert.Equal(t, []ring.Move{{Span: ring.Span{First: 31, Last: 45}, From: []string{"C"}, To: []string{"E"}}},
		fetch[wire.Diff](c, 200, "GET r/diff?from=2", "").Ranges)

	c.must(200, "POST r/changes?wait=30s", `{"leave":["E"],"replicas":3}`)
	assert.Equal(t, []string{"C", "D", "A"}, fetch[wire.Route](c, 200, "GET r/lookup?hash=42", "").Read)
}
