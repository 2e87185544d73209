package placement

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cespare/xxhash/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
)

func tokenHistory(t testing.TB, vnodes, replicas int) *history {
	return newHistory(t, func(s *ring.Settings) { s.Placement, s.VNodes, s.Replicas = ring.Tokens, vnodes, replicas })
}

func (h *history) owners(hash uint64) []string { return h.ring.RangeOf(hash).Owners }

func TestFourTokens(t *testing.T) {
	h := tokenHistory(t, 256, 1)
	for id, token := range map[string]ring.Token{"A": 10, "B": 30, "C": 55, "D": 80} {
		h.add(id, "", 1, token)
	}
	h.place()
	for hash, want := range map[uint64]string{0: "A", 10: "A", 11: "B", 42: "C", 72: "D", 93: "A", math.MaxUint64: "A"} {
		assert.Equal(t, []string{want}, h.owners(hash), "hash %d", hash)
	}
	h.add("E", "", 1, 45)
	assert.Equal(t, []ring.Move{{Span: ring.Span{First: 31, Last: 45}, From: []string{"C"}, To: []string{"E"}}}, h.place().moves)
	h.leave("E")
	h.replicas = 3
	h.place()
	assert.Equal(t, []string{"C", "D", "A"}, h.owners(42))
}

func TestVirtualNodes(t *testing.T) {
	settings := ring.Defaults()
	for weight, want := range map[float64]int{1: 256, 2.5: 640, 0.01: 3, ring.MinWeight: 1} {
		assert.Len(t, Tokens(settings, ring.Node{ID: "a", Weight: weight}), want)
	}
	assert.Equal(t, ring.Token(xxhash.Sum64String("a#12")), Tokens(settings, ring.Node{ID: "a", Weight: 1})[12])
}

func TestSimilarIDsShareNoVirtualNode(t *testing.T) {
	for _, ids := range [][2]string{{"member", "member1"}, {"1", "11"}, {"a", "a#1"}} {
		h := tokenHistory(t, 256, 1)
		h.add(ids[0], "", 1)
		h.add(ids[1], "", 1)
		h.place()
		for _, n := range h.nodes {
			for _, token := range Tokens(h.ring.Settings(), n) {
				require.Equal(t, []string{n.ID}, h.owners(uint64(token)))
			}
		}
		h.add("other", "", 1)
		h.place()
		h.leave(ids[0])
		for _, m := range h.place().moves {
			require.Equal(t, ids[:1], m.From)
		}
	}
}

func TestExplicitTokenWinsACollision(t *testing.T) {
	h := tokenHistory(t, 1, 2)
	h.add("a", "", 1)
	h.add("z", "", 1, Tokens(h.ring.Settings(), h.nodes[0])...)
	assert.Equal(t, []ring.Range{{Span: ring.Everything, Owners: []string{"z", "a"}}}, h.place().Ranges)
}

func TestHeirWithTheSameTokensMovesNothingElse(t *testing.T) {
	h := tokenHistory(t, 16, 3).grow(6, 3)
	h.place()
	old := h.nodes[2]
	h.leave(old.ID)
	h.add("heir", old.Zone, 1, Tokens(h.ring.Settings(), old)...)
	s := h.place()
	assert.InDelta(t, s.Least, s.moved, 1e-12)
	for _, m := range s.moves {
		require.Equal(t, slices.Index(m.From, old.ID), slices.Index(m.To, "heir"))
		require.Contains(t, m.To, "heir")
	}
}

func TestCheckRefuses(t *testing.T) {
	tokens := ring.Defaults()
	tokens.Placement = ring.Tokens
	node := func(id string, weight float64, tokens ...ring.Token) ring.Node {
		return ring.Node{ID: id, Addr: id, Weight: weight, Tokens: tokens}
	}
	assert.ErrorContains(t, Check(tokens, []ring.Node{node("a", 1, 7, 100), node("b", 1, 100)}), `nodes "a" and "b" are both given token 100`)
	assert.ErrorContains(t, Check(tokens, []ring.Node{node("a", 1, 7, 7)}), "token 7 twice")
	assert.ErrorContains(t, Check(tokens, []ring.Node{node("a", ring.MaxWeight)}), "256000000 tokens")
	assert.Error(t, Check(tokens, []ring.Node{node("a", 4096)}))
	assert.NoError(t, Check(tokens, []ring.Node{node("a", 4095)}))
	assert.ErrorContains(t, Check(ring.Defaults(), []ring.Node{node("a", 1, 7)}), "only a tokens ring")
	for _, weight := range []float64{0, -1, math.NaN()} {
		assert.ErrorContains(t, Check(ring.Defaults(), []ring.Node{node("a", weight)}), "weight must be")
	}
}

// walk finds a preference list the slow way. Each lap from the token allows each
// zone one more owner; the owners are then put in the order in which they were met.
func (h *history) walk(points []point, from int) (ids []string) {
	var met []int32
	for i := range points {
		if v := points[(from+i)%len(points)].node; !slices.Contains(met, v) {
			met = append(met, v)
		}
	}
	chosen, used := map[int32]bool{}, map[string]int{}
	for lap := range h.replicas {
		for _, v := range met {
			if zone := zoneKey(h.nodes[v]); !chosen[v] && used[zone] <= lap && len(chosen) < h.replicas {
				chosen[v] = true
				used[zone]++
			}
		}
	}
	for _, v := range met {
		if chosen[v] {
			ids = append(ids, h.nodes[v].ID)
		}
	}
	return ids
}

func TestPreferenceListsMatchAWalkWhateverTheHistory(t *testing.T) {
	for seed := range uint64(12) {
		rnd := rand.New(rand.NewPCG(seed, 8))
		h := tokenHistory(t, 4, 3)
		for range 25 {
			h.changeAnything(rnd, int(seed%6), 12)
			h.place()
			h.requireSpread()
			points := tokenPoints(h.ring.Settings(), h.nodes)
			for i, pt := range points {
				require.Equal(t, h.walk(points, i), h.owners(pt.position))
			}
		}
	}
}

func TestTinyZoneIsInEveryList(t *testing.T) {
	h := tokenHistory(t, 256, 3).grow(200, 2)
	tiny := h.join("tiny", ring.MinWeight)
	h.place()
	assert.InDelta(t, 1, h.ring.Share(tiny), 1e-9)
}
