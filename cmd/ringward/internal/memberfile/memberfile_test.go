package memberfile

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

var threeNodes = []ring.Node{
	{ID: "n1", Addr: "10.0.0.1:7000", Weight: 10, Zone: "east"},
	{ID: "n10", Addr: "10.0.0.10:7000", Weight: 2.5, Tokens: []ring.Token{10, 300}},
	{ID: "007", Addr: "[::1]:7000", Weight: 12, Zone: "no", Tokens: []ring.Token{45, 1 << 63}},
}

const (
	blockYAML = `- id: n1
  addr: 10.0.0.1:7000
  weight: 10
  zone: east
- addr: 10.0.0.10:7000
  id: n10
  tokens: [10, 300]
- id: 007
  addr: "[::1]:7000"
  zone: no
  weight: 12
  tokens:
    - 45
    - 9223372036854775808
`
	asJSON = `[
	{"id": "n1", "addr": "10.0.0.1:7000"},
	{"id": "n10", "addr": "10.0.0.10:7000", "tokens": ["10", "300"]},
	{"id": "007", "addr": "[::1]:7000", "weight": 12}
]`
)

func batchOf(text string, members []ring.Node) (change.Batch, error) {
	f, err := Read(strings.NewReader(text))
	if err != nil {
		return change.Batch{}, err
	}
	return f.Batch(members)
}

func TestNoCutOfAFileAltersARing(t *testing.T) {
	var written strings.Builder
	require.NoError(t, Write(&written, threeNodes))
	savedOnWindows := "\ufeff" + strings.ReplaceAll(blockYAML, "\n", "\r\n")
	for _, whole := range []string{blockYAML, blockYAML + "...\n", savedOnWindows, asJSON, written.String()} {
		for end := range len(whole) + 1 {
			batch, err := batchOf(whole[:end], threeNodes)
			if end == len(whole) {
				require.NoError(t, err)
			}
			assert.True(t, err != nil || batch.Empty(), "%q: %s", whole[:end], batch.Summary())
		}
	}
}

func TestNoCutOfAFileJoinsAWrongNode(t *testing.T) {
	addrs := map[string]string{}
	for _, n := range threeNodes {
		addrs[n.ID] = n.Addr
	}
	for end := range len(blockYAML) {
		if batch, err := batchOf(blockYAML[:end], nil); err == nil {
			for _, m := range batch.Join {
				assert.Equal(t, addrs[m.ID], m.Addr, blockYAML[:end])
			}
		}
	}
}

func TestAClosedFileSaysItAll(t *testing.T) {
	batch, err := batchOf("- ID: n1\n  Addr: h:1\n- {id: n2, addr: 'h:2', up: no}\n...", threeNodes)
	require.NoError(t, err)
	assert.Equal(t, change.Batch{
		Join:   []change.Member{{ID: "n2", Fields: change.Fields{Addr: "h:2", Up: new(false)}}},
		Update: []change.Member{{ID: "n1", Fields: change.Fields{Addr: "h:1"}}},
		Leave:  []string{"n10", "007"},
	}, batch)
}

func TestRefusalsNameTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                                 "no members",
		"---\n...\n":                       "no members",
		"```yaml\n- id: a\n":               "line 1 has \"```\"",
		"[]":                               "no members",
		"nodes: []":                        "must be a list",
		"- a\n":                            "line 1: a member must have",
		"- id: a\n":                        "needs both",
		"- id: a\n  id: b\n":               "line 2: id is given twice",
		"- id: a\n  address: b\n":          `line 2: "address" is not a field`,
		"- id: a\n  zone:\n":               "has no value",
		"- id: a\n  weight: 1,5\n":         "must be a number",
		"[{id: a, addr: b, weight: 0}]":    "weight",
		"[{id: a, addr: b, up: maybe}]":    "true or false",
		"[{id: a, addr: b, tokens: [-1]}]": "whole numbers",
		"- {id: a, addr: b}\n- {id: a, addr: c}\n":  "listed on line 1",
		"- {id: a, addr: b}\n---\n- {id: c}\n...\n": "goes on after",
		strings.Repeat(" ", maxSize+1):              "limit",
	} {
		_, err := Read(strings.NewReader(text))
		assert.ErrorContains(t, err, want, "%.80q", text)
	}
}
