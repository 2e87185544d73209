package ring

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func ringWith(t testing.TB, change func(*Settings)) *Ring {
	settings := Defaults()
	change(&settings)
	r, err := New("jobs", "uid", settings, time.Unix(0, 0))
	require.NoError(t, err)
	return r
}

func TestEveryPartitionHasAKeyUnderEveryHash(t *testing.T) {
	for _, hash := range hashes {
		for tag, count := range map[string]int{"": 16384, "{}": 1, "~p": 1000, "pa": 7} {
			r := ringWith(t, func(s *Settings) { s.Hash, s.HashTag, s.Partitions = hash, tag, count })
			for p := range count {
				key, err := r.PartitionKey(p)
				if err != nil || Partition(r.Hash(key), count) != p {
					t.Fatalf("hash %s, tag %q: partition %d of %d has the key %q: %v", hash, tag, p, count, key, err)
				}
			}
		}
	}
}

// Applications store data under these keys, and callers in other languages keep them.
func TestAPartitionsKeyNeverChanges(t *testing.T) {
	r := ringWith(t, func(s *Settings) { s.Partitions = 16 })
	_, err := r.PartitionKey(15)
	require.NoError(t, err)
	key, err := r.PartitionKey(7)
	require.NoError(t, err)
	require.Equal(t, "~p2r95xllbhzywu", key)
}

func TestAPartitionThatDoesNotExistIsNamed(t *testing.T) {
	r := ringWith(t, func(s *Settings) { s.Partitions = 16 })
	for _, p := range []int{-1, 16} {
		_, err := r.RouteOfPartition(p)
		require.ErrorIs(t, err, ErrNoSuchPartition)
		require.ErrorContains(t, err, "ring jobs has partitions 0 to 15")
	}
	tokens := ringWith(t, func(s *Settings) { s.Placement = Tokens })
	_, err := tokens.PartitionKey(0)
	require.ErrorContains(t, err, "ring jobs has the tokens placement")
	_, err = tokens.PartitionOf("key")
	require.ErrorIs(t, err, ErrNoSuchPartition)
	_, err = tokens.PartitionsByNode()
	require.ErrorIs(t, err, ErrNoSuchPartition)

	betweenSlots := ringWith(t, func(s *Settings) { s.Hash, s.Partitions = RedisSlot, 2*RedisSlots })
	_, err = betweenSlots.PartitionKey(1)
	require.ErrorContains(t, err, "the hash redis_slot puts no key in partition 1")
}

func TestSpansAreNamedByPartition(t *testing.T) {
	r := ringWith(t, func(s *Settings) { s.Partitions = 32 })
	of := func(partitions ...int) (spans Spans) {
		for _, p := range partitions {
			spans = spans.Add(PartitionSpan(p, 32))
		}
		return spans
	}
	require.Equal(t, "partition 7", r.NameSpans(of(7)))
	require.Equal(t, "partitions 3-5, 9", r.NameSpans(of(3, 4, 5, 9)))
	require.Equal(t, "partitions 0, 2, 4, 6, 8, 10, 12, 14 and more", r.NameSpans(of(0, 2, 4, 6, 8, 10, 12, 14, 16)))
	require.Equal(t, "hashes 5-9", ringWith(t, func(s *Settings) { s.Placement = Tokens }).NameSpans(Spans{{5, 9}}))
}
