package lease

import (
	"iter"
	"sync"

	"github.com/ringward/ringward/ring"
)

// Index finds an epoch's ranges by node, so that a thousand nodes' renewals
// cost one pass over the ring. It is built when first used, and is safe for
// concurrent use.
type Index struct {
	ring   *ring.Ring
	once   sync.Once
	parts  map[string]*part
	moving []ring.Range
}

type part struct {
	firsts  []uint64
	version uint64
}

// NewIndex returns the index of an epoch.
func NewIndex(r *ring.Ring) *Index { return &Index{ring: r} }

func (x *Index) build() {
	x.parts = make(map[string]*part, x.ring.NumNodes())
	for rg := range x.ring.All() {
		if rg.Moving {
			x.moving = append(x.moving, rg)
		}
		for _, id := range rg.Writers(ring.Stable) {
			p := x.parts[id]
			if p == nil {
				p = &part{}
				x.parts[id] = p
			}
			p.firsts, p.version = append(p.firsts, rg.First), max(p.version, rg.Version)
		}
	}
}

func (x *Index) part(id string) *part {
	x.once.Do(x.build)
	if p := x.parts[id]; p != nil {
		return p
	}
	return &part{}
}

// Of yields, in order, the ranges of which a node is an old or a new owner.
func (x *Index) Of(id string) iter.Seq[ring.Range] {
	return func(yield func(ring.Range) bool) {
		for _, first := range x.part(id).firsts {
			if !yield(x.ring.RangeOf(first)) {
				return
			}
		}
	}
}

// Spans returns the hashes of the ranges that Of yields.
func (x *Index) Spans(id string) (spans ring.Spans) {
	for rg := range x.Of(id) {
		spans = spans.Add(rg.Span)
	}
	return spans
}

// Version returns the highest version among a node's ranges. Nothing waits for
// the node to acknowledge a later epoch than that.
func (x *Index) Version(id string) uint64 { return x.part(id).version }

// Moving returns the ranges that move. The caller must not modify them.
func (x *Index) Moving() []ring.Range {
	if x.ring.Phase() == ring.Stable {
		return nil
	}
	x.once.Do(x.build)
	return x.moving
}
