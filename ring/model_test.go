package ring

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var (
	noon    = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	someIDs = []string{"a", "b", "c", "d", "e"}
)

func plainNode(id string) Node {
	return Node{ID: id, Addr: id + ":1", Weight: 1, State: Active, Up: true}
}

// draftOf is a snapshot of a ring of someIDs, in mid-transition.
func draftOf(ranges ...Range) *Delta {
	d := &Delta{Name: "r", UID: "u", Epoch: 5, Time: noon, Phase: Transfer, Settings: new(Defaults()), Ranges: ranges}
	for _, id := range someIDs {
		d.Nodes = append(d.Nodes, plainNode(id))
	}
	return d
}

func overJSON(t testing.TB, d *Delta) *Delta {
	data, err := json.Marshal(d)
	require.NoError(t, err)
	sent := new(Delta)
	require.NoError(t, json.Unmarshal(data, sent))
	return sent
}

// randomRanges cuts the hash space after each of lasts.
func randomRanges(rng *rand.Rand, lasts []uint64, version uint64) (ranges []Range) {
	owners := func() (ids []string) {
		for _, i := range rng.Perm(len(someIDs))[:1+rng.IntN(3)] {
			ids = append(ids, someIDs[i])
		}
		return ids
	}
	first := uint64(0)
	for _, last := range slices.Compact(slices.Sorted(slices.Values(append(lasts, math.MaxUint64)))) {
		rg := Range{Span: Span{first, last}, Version: version, Owners: owners()}
		rg.Moving = rng.IntN(3) == 0
		if rg.Moving {
			rg.Next = owners()
		}
		ranges, first = append(ranges, rg), last+1
	}
	return ranges
}

// requireAgreement compares lookups at and around every cut with a search of the model, in
// which later ranges cover earlier ones.
func requireAgreement(t *testing.T, r *Ring, model []Range) {
	idsOf := func(owners []Owner) (ids []string) {
		for _, o := range owners {
			if n, _ := r.Node(o.ID); n.Addr == o.Addr {
				ids = append(ids, o.ID)
			}
		}
		return ids
	}
	for _, near := range model {
		for _, hash := range []uint64{near.First - 1, near.First, near.First/2 + near.Last/2, near.Last, near.Last + 1} {
			var want Range
			for _, rg := range model {
				if rg.Contains(hash) {
					want = rg
				}
			}
			route := r.RouteOfHash(hash)
			owner, _ := r.OwnerOfHash(hash)
			read := want.Readers(r.Phase())
			if owner.ID != read[0] || route.Version != want.Version || !r.RangeOf(hash).Contains(hash) ||
				!slices.Equal(idsOf(route.Read()), read) || !slices.Equal(idsOf(route.Write()), want.Writers(r.Phase())) ||
				!slices.Equal(idsOf(route.New()), want.Next) {
				t.Fatalf("hash %d is in %+v, but its route is %+v and its owner %v", hash, want, r.RangeOf(hash), owner)
			}
		}
	}
}

func TestLookupsAndDeltasAgreeWithANaiveModel(t *testing.T) {
	for name, cut := range map[string]func(*rand.Rand) uint64{
		"hashed tokens":     (*rand.Rand).Uint64,
		"crowded at zero":   func(rng *rand.Rand) uint64 { return rng.Uint64N(100) },
		"crowded at top":    func(rng *rand.Rand) uint64 { return math.MaxUint64 - rng.Uint64N(100) },
		"crowded at a slot": func(rng *rand.Rand) uint64 { return 1<<63 - 20 + rng.Uint64N(40) },
		"64 partitions":     func(rng *rand.Rand) uint64 { return PartitionSpan(rng.IntN(64), 64).Last },
		"271 partitions":    func(rng *rand.Rand) uint64 { return PartitionSpan(rng.IntN(271), 271).Last },
	} {
		t.Run(name, func(t *testing.T) {
			rng := rand.New(rand.NewPCG(1, 2))
			cuts := func(n int) (lasts []uint64) {
				for range n {
					lasts = append(lasts, cut(rng))
				}
				return lasts
			}
			for _, n := range []int{0, 1, 2, 7, 90} {
				model := randomRanges(rng, cuts(n), 1)
				draft := draftOf(model...)
				draft.Phase = []Phase{Transfer, Cutover}[n%2]
				draft.Settings.Replicas = 1 + n%3 // with replicas, routes come from a table of their own
				r, err := Build(draft)
				require.NoError(t, err)
				for range 6 {
					requireAgreement(t, r, model)
					d, moved := r.Draft(noon), plainNode(someIDs[rng.IntN(len(someIDs))])
					moved.Addr += string(rune('0' + rng.IntN(3)))
					d.Nodes = []Node{moved}
					d.Ranges = slices.DeleteFunc(randomRanges(rng, cuts(8), d.Epoch), func(Range) bool { return rng.IntN(3) > 0 })
					model = append(model, d.Ranges...)
					_, err := r.Next(d)
					require.NoError(t, err)
					r, err = r.Apply(overJSON(t, d))
					require.NoError(t, err)
					_, err = Load(overJSON(t, r.Snapshot()))
					require.NoError(t, err, "a ring has one checksum, however it was reached")
				}
			}
		})
	}
}

func TestKeysAreLookedUpByTheirHashWithoutAllocating(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	var lasts []uint64
	for range 5000 {
		lasts = append(lasts, rng.Uint64())
	}
	r, err := Build(draftOf(randomRanges(rng, lasts, 1)...))
	require.NoError(t, err)
	key := []byte("user:000")
	require.Zero(t, testing.AllocsPerRun(2, func() {
		for i := range 2000 {
			key[6], key[7] = byte(i), byte(i>>8)
			owner, _ := r.Owner(string(key))
			if owner.ID != r.RangeOf(r.HashBytes(key)).Owners[0] || owner != r.Route(string(key)).Write()[0] {
				t.Fatalf("lookups of %q disagree", key)
			}
		}
	}))
}

func TestKeysInBulkHaveTheOwnersThatTheyHaveAlone(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	lasts, keys := make([]uint64, 500), make([]string, 3000)
	for i := range lasts {
		lasts[i] = rng.Uint64()
	}
	for i := range keys {
		keys[i] = "{" + strconv.Itoa(i) + "}key"
	}
	numbers := make([]uint16, len(keys))
	for hash, tag := range map[Hash]string{XXH64: "", CRC32a: "{}"} {
		draft := draftOf(randomRanges(rng, lasts, 1)...)
		draft.Settings.Hash, draft.Settings.HashTag, draft.Settings.Replicas = hash, tag, 3
		r, err := Build(draft)
		require.NoError(t, err)
		require.Zero(t, testing.AllocsPerRun(1, func() { r.OwnerNumbers(keys, numbers) }))
		for i, key := range keys {
			want := r.RangeOf(r.Hash(key)).Readers(r.Phase())[0]
			owner, _ := r.OwnerByNumber(numbers[i])
			require.Equal(t, want, owner.ID, key)
			require.Equal(t, r.RouteOfHash(r.Hash(key)), r.Route(key), key)
		}
	}
}

func TestARingWithNoMembersHasNoOwner(t *testing.T) {
	r, err := New("r", "u", Defaults(), noon)
	require.NoError(t, err)
	_, ok := r.Owner("key")
	require.False(t, ok)
	require.Empty(t, r.Route("key").Write())
	_, ok = r.Route("key").Owner()
	require.False(t, ok)
	numbers := []uint16{1}
	r.OwnerNumbers([]string{"key"}, numbers)
	_, ok = r.OwnerByNumber(numbers[0])
	require.False(t, ok)
}

func TestPartitionsTileTheHashSpace(t *testing.T) {
	for _, count := range []int{1, 2, 3, 271, 1000, 16384, MaxRanges - 1} {
		for _, p := range []int{0, count / 3, count / 2, count - 1} {
			s := PartitionSpan(p, count)
			require.Equal(t, []int{(p + count - 1) % count, p, p, (p + 1) % count},
				[]int{Partition(s.First-1, count), Partition(s.First, count), Partition(s.Last, count), Partition(s.Last+1, count)})
		}
	}
}

func TestSpansBehaveAsSets(t *testing.T) {
	// A bit stands for one of 16 spans: single hashes at both ends, and the rest.
	spansOf := func(mask uint16) (set Spans) {
		for i := range uint64(16) {
			s := Span{i, i}
			if i == 8 {
				s.Last = math.MaxUint64 - 7
			} else if i > 8 {
				s = Span{i - 16, i - 16}
			}
			if mask>>i&1 == 1 {
				set = set.Add(s)
			}
		}
		return set
	}
	rng := rand.New(rand.NewPCG(5, 6))
	masks := []uint16{0, math.MaxUint16, 1, 1 << 15}
	for range 30 {
		masks = append(masks, uint16(rng.Uint32()))
	}
	for _, a := range masks {
		require.Equal(t, spansOf(^a), spansOf(a).Complement())
		require.Equal(t, a>>15 == 1, spansOf(a).Contains(math.MaxUint64))
		require.Equal(t, a&0b1110 != 0, spansOf(a).Overlaps(Span{1, 3}))
		for _, b := range masks {
			require.Equal(t, spansOf(a|b), spansOf(a).Union(spansOf(b)))
			require.Equal(t, spansOf(a&^b), spansOf(a).Without(spansOf(b)))
		}
	}
}
