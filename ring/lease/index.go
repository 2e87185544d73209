package lease

import (
	"iter"
	"slices"
	"sync"

	"github.com/ringward/ringward/ring"
)

// Index finds an epoch's ranges by node, so that a thousand nodes' renewals
// cost one pass over the ring. It is built when first used, and is safe for
// concurrent use.
type Index struct {
	ring   *ring.Ring
	once   sync.Once
	byNode map[string]*nodeRanges
	moving []ring.Range
}

// nodeRanges are the ranges of which one node is an old or a new owner.
type nodeRanges struct {
	firsts  []uint64 // the first hash of each
	version uint64   // the highest
}

// NewIndex returns the index of an epoch.
func NewIndex(r *ring.Ring) *Index { return &Index{ring: r} }

func (x *Index) build() {
	x.byNode = make(map[string]*nodeRanges, x.ring.NumNodes())
	x.moving = slices.Grow(x.moving, x.ring.NumMoving())
	for rg := range x.ring.All() {
		if rg.Moving {
			x.moving = append(x.moving, rg)
		}
		for _, id := range rg.Writers(ring.Stable) {
			ranges := x.byNode[id]
			if ranges == nil {
				ranges = &nodeRanges{}
				x.byNode[id] = ranges
			}
			ranges.firsts = append(ranges.firsts, rg.First)
			ranges.version = max(ranges.version, rg.Version)
		}
	}
}

func (x *Index) rangesOf(id string) *nodeRanges {
	x.once.Do(x.build)
	if ranges := x.byNode[id]; ranges != nil {
		return ranges
	}
	return &nodeRanges{}
}

// Of yields, in order, the ranges of which a node is an old or a new owner.
func (x *Index) Of(id string) iter.Seq[ring.Range] {
	return func(yield func(ring.Range) bool) {
		for _, first := range x.rangesOf(id).firsts {
			if !yield(x.ring.RangeOf(first)) {
				return
			}
		}
	}
}

// Count returns how many ranges Of yields.
func (x *Index) Count(id string) int { return len(x.rangesOf(id).firsts) }

// Spans returns the hashes of the ranges that Of yields.
func (x *Index) Spans(id string) (spans ring.Spans) {
	for rg := range x.Of(id) {
		spans = spans.Add(rg.Span)
	}
	return spans
}

// Version returns the highest version among a node's ranges. Nothing waits for
// the node to acknowledge a later epoch than that.
func (x *Index) Version(id string) uint64 { return x.rangesOf(id).version }

// Moving returns the ranges that move. The caller must not modify them.
func (x *Index) Moving() []ring.Range {
	if x.ring.Phase() == ring.Stable {
		return nil
	}
	x.once.Do(x.build)
	return x.moving
}
