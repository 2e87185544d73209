package api_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/ring"
)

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
		{422, "POST r/changes", `{"join":[{"id":"c","addr":""}]}`, "field join[0].addr: "},
		{409, "POST r/changes", `{"leave":["a"],"if_uid":"other"}`, "made again"},
		{409, "POST r/changes/1/abort?if_uid=other", ``, "made again"},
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
		{422, "GET r/lookup?key=a&hash=1", ``, "give one of"},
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
