package purge_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/internal/purge"
	"github.com/ringward/ringward/ring"
)

func TestFloorsRiseJustWhereTheyAreRaised(t *testing.T) {
	top := ring.Everything.Last
	hashes := []uint64{0, 1, 2, 3, 4, top - 2, top - 1, top}
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var floors purge.Floors
		want := make([]purge.Floor, len(hashes))
		for range 10 {
			a, b := hashes[random.IntN(len(hashes))], hashes[random.IntN(len(hashes))]
			next := purge.SpanFloor{Span: ring.Span{First: min(a, b), Last: max(a, b)}}
			next.Floor = purge.Floor{Advised: random.Uint64N(4), Sealed: random.Uint64N(4)}
			floors = floors.Raised(purge.Floors{next})
			copied := floors.Within(ring.Spans{next.Span})
			require.True(t, floors.IsSorted(), "seed %d", seed)
			for i, hash := range hashes {
				var wantCopied purge.Floor
				if next.Contains(hash) {
					want[i] = want[i].Max(next.Floor)
					wantCopied = want[i]
				}
				require.Equal(t, want[i], floors.At(hash), "seed %d, hash %d", seed, hash)
				require.Equal(t, wantCopied, copied.At(hash), "seed %d, hash %d", seed, hash)
			}
		}
	}
}
