package records

import (
	"bytes"
	"context"
	"encoding/hex"
	"maps"
	"math"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/ring"
)

var everything = ring.Spans{ring.Everything}

func exportOf(t testing.TB, records ...Record) []byte {
	source := new(Memory)
	require.NoError(t, source.Merge(t.Context(), records))
	var stream bytes.Buffer
	require.NoError(t, Store{Storage: source}.Export(t.Context(), everything, &stream))
	return stream.Bytes()
}

var sample = Record{Position: Position{Hash: 0x0102030405060708, Key: []byte("k")}, Stamp: guard.NewStamp(1, 2, 3), Value: []byte("va")}

// Users store these bytes.
func TestARecordKeepsItsStoredForm(t *testing.T) {
	const rest = "0102030405060708" + "000000000000000100000000000000020000000000000003" + "0001"
	deletion := Record{Position: sample.Position, Stamp: sample.Stamp, Deleted: true, Value: []byte{}}
	for text, r := range map[string]Record{"01" + rest + "000000026b7661": sample, "02" + rest + "000000006b": deletion} {
		stored := r.Append(nil)
		require.Equal(t, text, hex.EncodeToString(stored))
		parsed, err := Parse(stored)
		require.NoError(t, err)
		require.Equal(t, r, parsed)
		for cut := 1; cut < len(stored); cut++ {
			_, err := Parse(stored[:cut])
			require.ErrorContains(t, err, "damaged")
		}
	}
}

func TestImportRefusesAStreamThatIsNotWhole(t *testing.T) {
	store := Store{Storage: new(Memory)}
	importing := func(stream []byte) error { return store.Import(t.Context(), bytes.NewReader(stream)) }
	stream := exportOf(t, sample)
	for cut := range stream {
		require.ErrorIs(t, importing(stream[:cut]), errCutShort, "at %d", cut)
	}
	altered := func(at int, to byte) []byte { return slices.Replace(slices.Clone(stream), at, at+1, to) }
	require.ErrorContains(t, importing(altered(len(magic), 2)), "have format 2")
	require.ErrorContains(t, importing(altered(len(header), 99)), "kind 99")
	require.ErrorIs(t, importing(altered(len(header)+35, 0xff)), ErrTooLong)
	require.ErrorContains(t, importing(slices.Concat(stream, stream)), "follow the end")
	require.NoError(t, importing(stream))
}

// A stream may end just where the reader's buffer does.
func TestImportRefusesBytesAfterTheEndAtAnyLength(t *testing.T) {
	for size := firstBuffer - 100; size < firstBuffer; size++ {
		r := sample
		r.Value = make([]byte, size)
		stream := append(exportOf(t, r), 0)
		require.ErrorContains(t, Store{Storage: new(Memory)}.Import(t.Context(), bytes.NewReader(stream)), "follow the end")
	}
}

func FuzzImport(f *testing.F) {
	f.Add(exportOf(f, sample))
	f.Fuzz(func(t *testing.T, stream []byte) {
		_, wholeErr := parseStream(stream, math.MaxInt)
		if err := readBatches(bytes.NewReader(stream), func([]Record) error { return nil }); err == nil {
			require.NoError(t, wholeErr)
		}
	})
}

// backwards is a Storage whose Scan is in the wrong order.
type backwards struct{ Memory }

func (*backwards) Scan(_ context.Context, _ Position, _ uint64, visit func(Record) bool) error {
	_ = visit(sample) && visit(Record{Position: Position{Hash: 1}})
	return nil
}

func TestAnExportFailsIfItsStorageIsOutOfOrder(t *testing.T) {
	require.ErrorIs(t, Store{Storage: new(backwards)}.Export(t.Context(), everything, new(bytes.Buffer)), errOutOfOrder)
}

func TestPiecesAddUpToTheirSpans(t *testing.T) {
	for _, spans := range []ring.Spans{everything, {{First: 0, Last: 1<<62 - 1}, {First: 1 << 63, Last: 1 << 63}, {First: 3 << 62, Last: math.MaxUint64}}} {
		for _, width := range []uint64{1 << 62, 1<<62 + 1, 1<<61 - 1, math.MaxUint64} {
			var sum ring.Spans
			for rest := spans; len(rest) > 0; {
				var piece ring.Spans
				piece, rest = cutAfter(rest, width)
				require.InDelta(t, 0, piece.Fraction(), float64(width)/(1<<64)*1.001)
				sum = sum.Union(piece)
			}
			require.Equal(t, spans, sum)
		}
	}
}

func TestMemoryAgreesWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	memory, model := new(Memory), map[string]Record{}
	// Two shards and few hashes, so that blocks split and keys share hashes.
	hash := func() uint64 { return 1<<(64-shardBits) - 400 + random.Uint64N(800) }
	for step := range 300 {
		batch := make([]Record, random.IntN(300))
		for i := range batch {
			at := Position{Hash: hash(), Key: []byte(strings.Repeat("k", random.IntN(4)))}
			size := random.IntN(50)
			if i == 7 {
				size = random.IntN(2 * maxShared)
			}
			batch[i] = Record{Position: at, Stamp: guard.NewStamp(random.Uint64N(1000), uint64(step), uint64(i)), Value: bytes.Repeat([]byte{byte(i)}, size)}
		}
		if step%2 == 0 {
			slices.SortFunc(batch, func(a, b Record) int { return a.Compare(b.Position) })
		}
		require.NoError(t, memory.Merge(t.Context(), batch))
		for _, r := range batch {
			if r.Stamp.After(model[string(r.SortKey())].Stamp) {
				model[string(r.SortKey())] = r
			}
		}
		if step%10 != 0 {
			continue
		}
		a, b := hash(), hash()
		dropped := ring.Spans{{First: min(a, b), Last: max(a, b)}}
		require.NoError(t, memory.Drop(t.Context(), dropped))
		maps.DeleteFunc(model, func(_ string, r Record) bool { return dropped.Contains(r.Hash) })

		var want, got []byte
		for _, id := range slices.Sorted(maps.Keys(model)) {
			want = model[id].Append(want)
		}
		require.NoError(t, memory.Scan(t.Context(), Position{}, math.MaxUint64, func(r Record) bool {
			got = r.Append(got)
			return true
		}))
		require.True(t, bytes.Equal(want, got), "at step %d", step)
		var live int
		for i := range memory.shards {
			live += memory.shards[i].slabs.live
			require.LessOrEqual(t, memory.shards[i].slabs.dead, memory.shards[i].slabs.live)
		}
		require.Len(t, want, live)
	}
}

func TestACopyDoesNotAllocateForEachRecord(t *testing.T) {
	const count = 50_000
	all := make([]Record, count)
	for i := range all {
		all[i] = sample
		all[i].Hash = uint64(i) << 42 // about 4,000 records a shard
	}
	source := Store{Storage: new(Memory)}
	require.NoError(t, source.Storage.Merge(t.Context(), all))
	var stream bytes.Buffer
	allocations := testing.AllocsPerRun(1, func() {
		require.NoError(t, source.Export(t.Context(), everything, &stream))
		require.NoError(t, Store{Storage: new(Memory)}.Import(t.Context(), &stream))
	})
	require.Less(t, allocations, float64(count/20))
}

// BenchmarkImport is an import of 128 MB into memory that the process has not used before.
func BenchmarkImport(b *testing.B) {
	for _, size := range []int{100, 4 << 10} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			r := sample
			r.Value = make([]byte, size)
			count := 128_000_000 / r.size()
			stream := []byte(header)
			for i := range count {
				r.Hash = math.MaxUint64 / 4 / uint64(count) * uint64(i)
				stream = r.Append(stream)
			}
			stream = appendEnd(stream)
			b.SetBytes(int64(len(stream)))
			for b.Loop() {
				b.StopTimer()
				debug.FreeOSMemory()
				b.StartTimer()
				require.NoError(b, Store{Storage: new(Memory)}.Import(b.Context(), bytes.NewReader(stream)))
			}
		})
	}
}
