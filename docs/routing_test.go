package docs

import (
	"encoding/json"
	"flag"
	"math"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/ring"
)

const vectorsFile = "routing-vectors.json"

var rewrite = flag.Bool("rewrite", false, "write "+vectorsFile+" anew")

type vectors struct {
	Positions []positionVector `json:"positions"`
	Epochs    []epochVector    `json:"epochs"`
}

type positionVector struct {
	Hash     ring.Hash  `json:"hash"`
	HashTag  string     `json:"hash_tag"`
	Key      string     `json:"key"`
	Position ring.Token `json:"position"`
}

type epochVector struct {
	Phase  ring.Phase    `json:"phase"`
	Ranges []wire.Range  `json:"ranges"`
	Routes []routeVector `json:"routes"`
}

type routeVector struct {
	Position ring.Token `json:"position"`
	Read     []string   `json:"read"`
	Write    []string   `json:"write"`
}

func TestTheVectorsAreWhatTheClientAnswers(t *testing.T) {
	want := vectors{Positions: positionVectors(t)}
	for _, phase := range []ring.Phase{ring.Announce, ring.Transfer, ring.Cutover, ring.Stable} {
		want.Epochs = append(want.Epochs, epochVectorOf(t, phase))
	}
	text, err := json.MarshalIndent(want, "", " ")
	require.NoError(t, err)
	if *rewrite {
		require.NoError(t, os.WriteFile(vectorsFile, append(text, '\n'), 0o644))
	}
	assert.JSONEq(t, string(text), read(t, "docs/"+vectorsFile))
}

func positionVectors(t *testing.T) (list []positionVector) {
	add := func(hash ring.Hash, tag string, keys ...string) {
		settings := ring.Defaults()
		settings.Hash, settings.HashTag = hash, tag
		r, err := ring.New("vectors", "uid", settings, time.Unix(1, 0))
		require.NoError(t, err)
		for _, key := range keys {
			list = append(list, positionVector{hash, tag, key, ring.Token(r.Hash(key))})
		}
	}
	for _, hash := range []ring.Hash{
		ring.XXH64, ring.CRC32a, ring.MD5, ring.FNV1x32, ring.FNV1ax32, ring.FNV1x64, ring.FNV1ax64,
		ring.OneAtATime, ring.Murmur, ring.CRC16, ring.RedisSlot,
	} {
		add(hash, "", "", "user:42", "zürich", "a key that is longer than thirty-two bytes")
	}
	add(ring.CRC32a, "{}", "{user:42}:cart", "a{user:42}{b}", "{}{user:42}", "}{user:42", "user:42}")
	add(ring.CRC32a, "$$", "a$user:42$b", "a$b")
	return list
}

func epochVectorOf(t *testing.T, phase ring.Phase) epochVector {
	const quarter = 1 << 62
	ranges := ring.Ranges{
		{Span: ring.Span{Last: quarter - 1}, Version: 1, Owners: []string{"a", "b"}},
		{Span: ring.Span{First: quarter, Last: 3*quarter - 1}, Version: 2, Owners: []string{"b", "a"}, Next: []string{"c", "b"}, Moving: true},
		{Span: ring.Span{First: 3 * quarter, Last: math.MaxUint64}, Version: 1, Owners: []string{"a", "c"}},
	}
	if phase == ring.Stable {
		ranges[1] = ring.Range{Span: ranges[1].Span, Version: 2, Owners: ranges[1].Next}
	}
	settings := ring.Defaults()
	settings.Handoff, settings.Replicas = ring.Timed, 2
	draft := &ring.Delta{Name: "vectors", UID: "uid", Epoch: 2, Time: time.Unix(1, 0), Phase: phase, Settings: &settings, Ranges: ranges}
	for _, id := range []string{"a", "b", "c"} {
		draft.Nodes = append(draft.Nodes, ring.Node{ID: id, Addr: id + ":80", Weight: 1, State: ring.Active, Up: true})
	}
	r, err := ring.Build(draft)
	require.NoError(t, err)

	ids := func(owners []ring.Owner) (list []string) {
		for _, owner := range owners {
			list = append(list, owner.ID)
		}
		return list
	}
	epoch := epochVector{Phase: phase, Ranges: wire.RangesOf(r).Ranges}
	for _, rg := range ranges {
		for _, position := range []uint64{rg.First, rg.Last} {
			route := r.RouteOfHash(position)
			epoch.Routes = append(epoch.Routes, routeVector{ring.Token(position), ids(route.Read()), ids(route.Write())})
		}
	}
	return epoch
}

const checkVectorsInPython = `
import json
vectors = json.load(open("routing-vectors.json", encoding="utf-8"))
positions = [v for v in vectors["positions"] if v["hash"] in HASHES]
for v in positions:
    assert position(v["key"].encode(), v["hash"], v["hash_tag"]) == int(v["position"]), v
for epoch in vectors["epochs"]:
    for v in epoch["routes"]:
        assert route(int(v["position"]), epoch["phase"], epoch["ranges"]) == (v["read"], v["write"]), v
print(len(positions), len(vectors["epochs"]))
`

func TestThePythonOnTheRoutingPageAgreesWithTheVectors(t *testing.T) {
	python, err := exec.LookPath("python3")
	if err != nil {
		t.Skip("python3 is not installed")
	}
	program := ""
	for _, block := range fenced.FindAllStringSubmatch(read(t, "docs/routing.md"), -1) {
		if block[1] == "python" {
			program += block[2]
		}
	}
	printed, err := exec.Command(python, "-c", program+checkVectorsInPython).CombinedOutput()
	require.NoError(t, err, "%s", printed)
	assert.Equal(t, "15 4\n", string(printed))
}
