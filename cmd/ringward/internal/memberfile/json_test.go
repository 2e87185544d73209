package memberfile

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

func TestJSONIsReadAsJSON(t *testing.T) {
	const text = `[{"id": "n\ud83d\ude00", "addr": "unix:\/run\/a.sock", "zone"
		: "z\u00fcrich \uFFFD", "weight": 2.5E0, "up": false, "tokens": [18446744073709551615, "7"]}]`
	want := change.Batch{
		Join: []change.Member{{ID: "n😀", Fields: change.Fields{
			Addr: "unix:/run/a.sock", Zone: new("zürich \ufffd"), Weight: new(2.5), Up: new(false), Tokens: []ring.Token{1<<64 - 1, 7},
		}}},
		Leave: []string{"n1"},
	}
	for _, saved := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") + "\r\n"} {
		batch, err := batchOf(saved, threeNodes[:1])
		require.NoError(t, err)
		assert.Equal(t, want, batch)
	}
}

func TestRefusalsOfJSONNameTheCause(t *testing.T) {
	const first = "[\n" + `{"id": "a", "addr": "\/a"},` + "\n"
	for rest, want := range map[string]string{
		`{"id": "a", "addr": "b"}]`:                   `line 3: node "a" is listed on line 2`,
		`{"id": "b", "id": "c", "addr": "b"}]`:        "line 3: id is given twice",
		`{"id": "b", "addr": "b",` + "\n" + `"x":1}]`: `line 4: "x" is not a field`,
		`{"id": "b", "addr": null}]`:                  "has no value",
		`{"id": "b", "addr": ["b"]}]`:                 "must be a single value",
		`{"id": "b\ud83d", "addr": "b"}]`:             "half of a surrogate pair",
		`{"id": "b" "addr": "b"}]`:                    `as JSON, line 3: invalid character '"'`,
		`{"id": "b", "addr": "b"}`:                    "unexpected end of JSON",
		"{\"id\": \"b\xe9\", \"addr\": \"b\"}]":       "UTF-8",
	} {
		_, err := Read(strings.NewReader(first + rest))
		assert.ErrorContains(t, err, want, rest)
	}
}
