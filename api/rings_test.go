package api_test

import (
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/ring"
)

func TestRingIsCreatedAlteredAndDeleted(t *testing.T) {
	c := serve(t)
	assert.JSONEq(t, `{"rings":[]}`, string(c.must(200, "GET /v1/rings", "")))
	first := fetch[wire.Ring](c, 201, "PUT r", "")
	assert.Equal(t, ring.Defaults(), first.Settings)
	assert.Equal(t, first, fetch[wire.Ring](c, 200, "PUT r", `{"handoff":"shared"}`), "the same again changes nothing")

	c.must(200, "PUT r", "\ufeff{\r\n\"lease_ttl\": \"9s\"}\r\n")
	altered := fetch[wire.Ring](c, 200, "PUT r", `{"replicas":3}`)
	assert.Equal(t, ring.Duration(9*time.Second), altered.LeaseTTL, "an omitted field keeps its value")
	assert.Equal(t, 3, altered.Replicas)

	c.must(201, "PUT r2", "")
	c.must(204, "DELETE r", "")
	c.refuses(404, "GET r", "")
	again := fetch[wire.Ring](c, 201, "PUT r", "")
	assert.NotEqual(t, first.UID, again.UID)
	assert.Len(t, fetch[wire.Epochs](c, 200, "GET r/epochs", "").Epochs, 1, "the old ring's history is gone")
	assert.Len(t, fetch[wire.Rings](c, 200, "GET /v1/rings", "").Rings, 2)
}

func TestNodeIDsStayText(t *testing.T) {
	c := serve(t)
	c.timed()
	ids := []string{"10.0.0.1:11211", "unix:/run/app.sock", "a+b c", "100%25", `"\<b>`, "../../x", "lease", "узел?#"}
	for _, id := range ids {
		c.must(200, "PUT r/nodes/"+url.PathEscape(id)+"?wait=30s", `{"addr":"<\"\\>"}`)
	}
	c.Restart()
	shares := sharesOf(c.ring())
	for _, id := range ids {
		assert.InDelta(t, 1.0/8, shares[id], 1e-9, id)
	}
	for _, rg := range fetch[wire.Ranges](c, 200, "GET r/ranges", "").Ranges {
		hash, _ := ring.Token(rg.Last).MarshalText()
		route := fetch[wire.Route](c, 200, "GET r/lookup?hash="+string(hash), "")
		require.Equal(t, map[string]string{rg.Owners[0]: `<"\>`}, route.Addrs)
	}
}

func TestShortOfReplicasUntilTheThirdJoin(t *testing.T) {
	c := serve(t)
	c.must(201, "PUT r", `{"handoff":"timed","overlap":"0s","replicas":3}`)
	c.must(200, "POST r/changes?wait=30s", `{"join":[{"id":"a","addr":"a"},{"id":"b","addr":"b"}]}`)
	assert.ElementsMatch(t, []string{"a", "b"}, fetch[wire.Route](c, 200, "GET r/lookup?key=k", "").Write)
	assert.InDelta(t, 1, c.ring().ShortOfReplicas, 1e-9)

	c.must(200, "PUT r/nodes/c?wait=30s", `{"addr":"c"}`)
	assert.ElementsMatch(t, []string{"a", "b", "c"}, fetch[wire.Route](c, 200, "GET r/lookup?key=k", "").Write)
	assert.Zero(t, c.ring().ShortOfReplicas)
}
