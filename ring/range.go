package ring

import (
	"iter"
	"slices"
)

// Range is a span with its owners, in order of preference.
type Range struct {
	Span
	// Version is the last epoch that touched the range.
	Version uint64
	// Owners are the old owners while the range moves.
	Owners []string
	// Next are the new owners. There are none when the last member leaves.
	Next   []string
	Moving bool
}

// Readers returns the nodes that reads go to in a phase.
func (rg Range) Readers(phase Phase) []string {
	if rg.Moving && phase == Cutover {
		return rg.Next
	}
	return rg.Owners
}

// Writers returns the nodes that writes go to: the readers, then the others.
func (rg Range) Writers(phase Phase) []string {
	writers, others := slices.Clip(rg.Owners), rg.Next
	if rg.Moving && phase == Cutover {
		writers, others = slices.Clip(rg.Next), rg.Owners
	}
	for _, id := range others {
		if !slices.Contains(writers, id) {
			writers = append(writers, id)
		}
	}
	return writers
}

// Final returns the owners that the range has once it has moved.
func (rg Range) Final() []string {
	if rg.Moving {
		return rg.Next
	}
	return rg.Owners
}

// rangeList is a list of ranges that need not be in memory as one. A Range takes
// three times what a ring stores for it.
type rangeList struct {
	count int
	at    func(i int) Range
}

func listOf(ranges []Range) rangeList {
	return rangeList{len(ranges), func(i int) Range { return ranges[i] }}
}

// Zip walks two lists of ranges that each cover the hash space, and yields
// them in pairs that are cut down to the same span.
func Zip(a, b []Range) iter.Seq2[Range, Range] { return zip(listOf(a), listOf(b)) }

// Zip is the function Zip, with the ring's own ranges as the first list.
func (r *Ring) Zip(other []Range) iter.Seq2[Range, Range] {
	return zip(rangeList{r.NumRanges(), r.rangeAt}, listOf(other))
}

func zip(a, b rangeList) iter.Seq2[Range, Range] {
	return func(yield func(Range, Range) bool) {
		for i, j := 0, 0; i < a.count && j < b.count; {
			x, y := a.at(i), b.at(j)
			both := Span{max(x.First, y.First), min(x.Last, y.Last)}
			if x.Last == both.Last {
				i++
			}
			if y.Last == both.Last {
				j++
			}
			x.Span, y.Span = both, both
			if !yield(x, y) {
				return
			}
		}
	}
}

// Move is a span whose owners differ between two lists of ranges.
type Move struct {
	Span
	From []string `json:"from"`
	To   []string `json:"to"`
}

// continues reports whether m starts where another ends, and has the same owners.
func (m Move) continues(before Move) bool {
	return before.Last+1 == m.First && slices.Equal(before.From, m.From) && slices.Equal(before.To, m.To)
}

// Diff returns the spans whose Owners differ, and the fraction of all of
// to's replicas that are on a node which did not have them in from.
func Diff(from, to []Range) (moves []Move, moved float64) { return diff(Zip(from, to)) }

// DiffReaders is Diff for the nodes that two epochs read from. No list in a move is nil.
func DiffReaders(from, to *Ring) (moves []Move, moved float64) {
	return diff(zip(from.readers(), to.readers()))
}

// readers lists the ring's spans, each with its readers as its owners.
func (r *Ring) readers() rangeList {
	return rangeList{r.NumRanges(), func(i int) Range {
		rg := r.rangeAt(i)
		readers := rg.Readers(r.phase)
		if readers == nil {
			readers = []string{}
		}
		return Range{Span: rg.Span, Owners: readers}
	}}
}

func diff(pairs iter.Seq2[Range, Range]) (moves []Move, moved float64) {
	differing := 0 // growing a list of two million would take twice its memory
	for a, b := range pairs {
		if !slices.Equal(a.Owners, b.Owners) {
			differing++
		}
	}
	moves = slices.Grow(moves, differing)
	var copied, total float64
	for a, b := range pairs {
		total += b.Fraction() * float64(len(b.Owners))
		if slices.Equal(a.Owners, b.Owners) {
			continue
		}
		for _, id := range b.Owners {
			if len(a.Owners) > 0 && !slices.Contains(a.Owners, id) {
				copied += b.Fraction()
			}
		}
		move, n := Move{Span: a.Span, From: a.Owners, To: b.Owners}, len(moves)
		if n > 0 && move.continues(moves[n-1]) {
			moves[n-1].Last = move.Last
		} else {
			moves = append(moves, move)
		}
	}
	if total == 0 {
		return moves, 0
	}
	return moves, copied / total
}
