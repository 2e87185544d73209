// Package purge has the rules by which deletes are removed from a store for good. It does
// no I/O and reads no clock, so the simulation runs it as it is.
//
// A stored delete does three things, and each needs a stand-in before the delete can go:
//
//   - It lifts the stamps of later writes. A Floor does that instead.
//   - It outranks an older value on another replica. A Round first has every owner store it.
//   - It outranks an older value that is still on its way. A Floor refuses such a write, a
//     node ends its imports before it removes anything (package handoff), and a caller
//     asks again where it may hold such a value (package operation).
package purge

import (
	"cmp"
	"slices"
	"sort"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/ring"
)

// Floor is what a replica of a shared ring keeps in place of purged deletes. Both parts
// are counts of stamps, and only ever rise. A floor is never taken for a record's stamp,
// so it cannot hide a live value with a lower count.
type Floor struct {
	// Advised is what new writes count from. It rises some time before Sealed does, so
	// that the writes which are under way can finish.
	Advised uint64 `json:"advised,string"`
	// Sealed is the highest count that a purged delete may have had.
	Sealed uint64 `json:"sealed,string"`
}

// Admits reports whether a write is newer than every delete that may have been purged.
func (f Floor) Admits(stamp guard.Stamp) bool { return stamp.Count() > f.Sealed }

// CountAfter returns the count for a new write to a key whose highest stamp is known.
func (f Floor) CountAfter(highest guard.Stamp) uint64 {
	return max(highest.Count(), f.Advised, f.Sealed) + 1
}

// Max returns the lowest floor that is below neither.
func (f Floor) Max(other Floor) Floor {
	return Floor{Advised: max(f.Advised, other.Advised), Sealed: max(f.Sealed, other.Sealed)}
}

// SpanFloor is the floor of some hashes.
type SpanFloor struct {
	ring.Span
	Floor
}

// Floors are a node's floors, sorted and without overlaps. They are never modified.
type Floors []SpanFloor

// At returns the floor of a hash.
func (all Floors) At(hash uint64) Floor { return all.Highest(ring.Span{First: hash, Last: hash}) }

// Highest returns the highest floor in a span.
func (all Floors) Highest(span ring.Span) (highest Floor) {
	for _, f := range all.overlapping(span) {
		highest = highest.Max(f.Floor)
	}
	return highest
}

func (all Floors) overlapping(span ring.Span) Floors {
	first := sort.Search(len(all), func(i int) bool { return all[i].Last >= span.First })
	end := sort.Search(len(all), func(i int) bool { return all[i].First > span.Last })
	return all[first:end]
}

// Within returns the floors that go with a copy of some spans.
func (all Floors) Within(spans ring.Spans) (within Floors) {
	for _, span := range spans {
		for _, f := range all.overlapping(span) {
			f.Span = ring.Span{First: max(f.First, span.First), Last: min(f.Last, span.Last)}
			within = append(within, f)
		}
	}
	return within
}

// IsSorted reports whether floors that come from a file or a peer are fit for use.
func (all Floors) IsSorted() bool {
	for i, f := range all {
		if f.First > f.Last || i > 0 && f.First <= all[i-1].Last {
			return false
		}
	}
	return true
}

// Raised returns the higher of two floors for every hash.
func (all Floors) Raised(other Floors) (raised Floors) {
	// Between two neighbouring edges, neither side changes.
	var edges []uint64
	for _, f := range slices.Concat(all, other) {
		edges = append(edges, f.First, f.Last+1) // past the last hash that is zero, which does no harm
	}
	slices.SortFunc(edges, cmp.Compare)
	edges = slices.Compact(edges)
	for i, first := range edges {
		span := ring.Span{First: first, Last: ring.Everything.Last}
		if i+1 < len(edges) {
			span.Last = edges[i+1] - 1
		}
		raised = raised.extended(SpanFloor{Span: span, Floor: all.At(first).Max(other.At(first))})
	}
	return raised
}

// extended adds a floor after the others, as part of the last one if it can be.
func (all Floors) extended(next SpanFloor) Floors {
	last := len(all) - 1
	switch {
	case next.Floor == Floor{}:
		return all
	case last >= 0 && all[last].Floor == next.Floor && all[last].Last+1 == next.First:
		all[last].Last = next.Last
		return all
	}
	return append(all, next)
}
