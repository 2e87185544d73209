package ring

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
	"sort"
)

// Span is a stretch of the hash space. Both ends are inclusive.
type Span struct {
	First uint64 `json:"first,string"`
	Last  uint64 `json:"last,string"`
}

// Everything is the whole hash space.
var Everything = Span{0, math.MaxUint64}

// Contains reports whether a hash lies in s.
func (s Span) Contains(hash uint64) bool { return s.First <= hash && hash <= s.Last }

// Fraction returns the part of the hash space that s covers.
func (s Span) Fraction() float64 { return (float64(s.Last-s.First) + 1) / (1 << 64) }

// Partition returns which of count equal partitions holds a hash.
func Partition(hash uint64, count int) int {
	p, _ := bits.Mul64(hash, uint64(count))
	return int(p)
}

// PartitionSpan returns the hashes of partition p out of count.
func PartitionSpan(p, count int) Span {
	start := func(p int) uint64 {
		if p == count {
			return 0 // 2^64, wrapped
		}
		quotient, remainder := bits.Div64(uint64(p), 0, uint64(count))
		return quotient + min(remainder, 1)
	}
	return Span{start(p), start(p+1) - 1}
}

// Spans is a set of hashes: sorted spans that neither overlap nor touch.
type Spans []Span

// Add returns the set with s in it. s must not start before the set's last span
// does. Like append, Add may modify the set's array.
func (set Spans) Add(s Span) Spans {
	if n := len(set); n > 0 && (s.First <= set[n-1].Last || s.First-1 == set[n-1].Last) {
		set[n-1].Last = max(set[n-1].Last, s.Last)
		return set
	}
	return append(set, s)
}

// Contains reports whether a hash is in the set.
func (set Spans) Contains(hash uint64) bool { return set.Overlaps(Span{hash, hash}) }

// Overlaps reports whether any hash of s is in the set.
func (set Spans) Overlaps(s Span) bool {
	i := sort.Search(len(set), func(i int) bool { return set[i].Last >= s.First })
	return i < len(set) && set[i].First <= s.Last
}

// Covers reports whether the set has all the hashes of some spans.
func (set Spans) Covers(spans ...Span) bool {
	for _, s := range spans {
		i := sort.Search(len(set), func(i int) bool { return set[i].Last >= s.Last })
		if i == len(set) || set[i].First > s.First {
			return false
		}
	}
	return true
}

// Fraction returns the part of the hash space that the set covers.
func (set Spans) Fraction() (sum float64) {
	for _, s := range set {
		sum += s.Fraction()
	}
	return sum
}

// Union returns the hashes that are in either set.
func (set Spans) Union(other Spans) (union Spans) {
	all := slices.Concat(set, other)
	slices.SortFunc(all, func(a, b Span) int { return cmp.Compare(a.First, b.First) })
	for _, s := range all {
		union = union.Add(s)
	}
	return union
}

// Complement returns the hashes that are not in the set.
func (set Spans) Complement() (rest Spans) {
	next := uint64(0)
	for _, s := range set {
		if s.First > next {
			rest = append(rest, Span{next, s.First - 1})
		}
		if s.Last == math.MaxUint64 {
			return rest
		}
		next = s.Last + 1
	}
	return append(rest, Span{next, math.MaxUint64})
}

// Without returns the hashes of the set that are not in other.
func (set Spans) Without(other Spans) Spans { return set.Complement().Union(other).Complement() }
