package ring

import (
	"math/bits"
	"sort"
)

// entry is a range as the ring stores it. It starts where the one before ends.
type entry struct {
	last    uint64
	version uint64
	group   *group
}

// index finds a hash's range. Epochs that change no range share one.
type index struct {
	// table maps a hash's top bits to the first range that has such hashes.
	// One more slot at the end holds the last range.
	table   []uint32
	shift   uint8
	entries []entry
	sum     uint64
}

func newIndex(entries []entry) index {
	var cuts, sum uint64
	for _, e := range entries {
		cuts |= e.last + 1
		sum = mix(sum, mix(mix(e.last, e.version), e.group.sum))
	}
	// With sixteen slots a range, few slots hold a cut. A large table trades
	// that for cache, and none needs to be finer than the cuts are.
	size := bits.Len(uint(len(entries)))
	width := min(max(min(size+4, 16), size), 64-bits.TrailingZeros64(cuts))
	width = max(width, 1)

	x := index{table: make([]uint32, 1<<width+1), shift: uint8(64 - width), entries: entries, sum: sum}
	// Each range marks the slot after its last, and the marks then run on. That
	// has no branch on how long a range is, which could not be predicted.
	table, shift := x.table, x.shift&63
	for i, e := range entries[:len(entries)-1] {
		table[e.last>>shift+1] = uint32(i + 1)
	}
	running := uint32(0)
	for slot, mark := range table {
		running = max(running, mark)
		table[slot] = running
	}
	return x
}

// find is position for the hot path: it is small enough to be inlined, and
// leaves to its caller the rare slot that holds a cut.
func (x *index) find(hash uint64) *entry { return &x.entries[x.table[hash>>(x.shift&63)]] }

func (x *index) position(hash uint64) int {
	slot := hash >> (x.shift & 63)
	low, high := int(x.table[slot]), int(x.table[slot+1])
	return low + sort.Search(high-low, func(i int) bool { return x.entries[low+i].last >= hash })
}

func (x *index) rangeAt(i int) Range {
	e := x.entries[i]
	rg := Range{Span: Span{Last: e.last}, Version: e.version, Owners: e.group.owners}
	if i > 0 {
		rg.First = x.entries[i-1].last + 1
	}
	if m := e.group.move; m != nil {
		rg.Next, rg.Moving = m.next, true
	}
	return rg
}
