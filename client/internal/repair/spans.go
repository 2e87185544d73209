// Package repair has the parts from which replicas heal each other: the memory of
// what a fellow owner may have missed, the comparison of digests, and the messages
// for both. It does no I/O and reads no clock. Package handoff decides when to use them.
package repair

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ringward/ringward/ring"
)

// Intersect returns the hashes that are in both sets.
func Intersect(a, b ring.Spans) (both ring.Spans) {
	for len(a) > 0 && len(b) > 0 {
		common := ring.Span{First: max(a[0].First, b[0].First), Last: min(a[0].Last, b[0].Last)}
		if common.First <= common.Last {
			both = append(both, common)
		}
		if a[0].Last == common.Last {
			a = a[1:]
		} else {
			b = b[1:]
		}
	}
	return both
}

// Coarsen returns at most limit spans that cover a set. It closes the narrowest gaps,
// which adds the fewest hashes.
func Coarsen(set ring.Spans, limit int) ring.Spans {
	if len(set) <= limit {
		return set
	}
	gaps := make(ring.Spans, len(set)-1)
	for i := range gaps {
		gaps[i] = ring.Span{First: set[i].Last + 1, Last: set[i+1].First - 1}
	}
	slices.SortFunc(gaps, func(a, b ring.Span) int {
		return cmp.Or(cmp.Compare(a.Last-a.First, b.Last-b.First), byFirst(a, b))
	})
	return set.Union(gaps[:len(set)-limit])
}

// split cuts a set into about that many parts, in order. Both sides of a comparison
// call it, so what it returns is part of the protocol.
func split(set ring.Spans, parts int) (groups []ring.Spans) {
	if len(set) >= parts {
		for i := range parts {
			groups = append(groups, set[i*len(set)/parts:(i+1)*len(set)/parts])
		}
		return groups
	}
	for _, s := range set {
		step := (s.Last - s.First) / uint64(parts/len(set)) // each piece has one hash more than this
		first := s.First
		for s.Last-first > step {
			groups = append(groups, ring.Spans{{First: first, Last: first + step}})
			first += step + 1
		}
		groups = append(groups, ring.Spans{{First: first, Last: s.Last}})
	}
	return groups
}

// Flatten returns the spans of groups that do not overlap, sorted, and the group of each.
func Flatten(groups []ring.Spans) (spans []ring.Span, places []int) {
	placeOf := map[ring.Span]int{}
	for place, group := range groups {
		for _, s := range group {
			placeOf[s] = place
		}
	}
	spans = slices.SortedFunc(maps.Keys(placeOf), byFirst)
	for _, s := range spans {
		places = append(places, placeOf[s])
	}
	return spans, places
}

func byFirst(a, b ring.Span) int { return cmp.Compare(a.First, b.First) }

// areDisjoint sorts the spans.
func areDisjoint(spans []ring.Span) bool {
	slices.SortFunc(spans, byFirst)
	for i := 1; i < len(spans); i++ {
		if spans[i].First <= spans[i-1].Last {
			return false
		}
	}
	return true
}

func onlySingleHashes(set ring.Spans) bool {
	return !slices.ContainsFunc(set, func(s ring.Span) bool { return s.First != s.Last })
}
