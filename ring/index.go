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
	// firsts maps a hash's top bits to the number of the first node to read from,
	// or to zero where those bits do not decide it. At two bytes a slot, a default
	// ring's fits in a core's first cache.
	firsts      []uint16
	firstsShift uint8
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
	// that for memory, and none needs to be finer than the cuts are.
	size := bits.Len(uint(len(entries)))
	shift := func(largest int) uint8 {
		return uint8(64 - max(1, min(max(min(size+4, largest), size), 64-bits.TrailingZeros64(cuts))))
	}
	x := index{firstsShift: shift(21), shift: shift(16), entries: entries, sum: sum}
	x.firsts, x.table = fillFirsts(entries, x.firstsShift&63), fillTable(entries, x.shift&63)
	return x
}

// In both tables each range marks one slot, and the marks then run on. That has
// no branch on how long a range is, which could not be predicted.

func fillTable(entries []entry, shift uint8) []uint32 {
	table := make([]uint32, 1<<(64-shift)+1)
	for i, e := range entries[:len(entries)-1] {
		table[e.last>>shift+1] = uint32(i + 1)
	}
	running := uint32(0)
	for slot, mark := range table {
		running = max(running, mark)
		table[slot] = running
	}
	return table
}

func fillFirsts(entries []entry, shift uint8) []uint16 {
	firsts := make([]uint16, 1<<(64-shift))
	start, last, inner := uint64(0), uint16(0), uint64(0)
	for _, e := range entries {
		firsts[start>>shift] ^= e.group.number ^ last
		start, last, inner = e.last+1, e.group.number, inner|start<<(64-shift)
	}
	running := uint16(0)
	for slot, mark := range firsts {
		running ^= mark
		firsts[slot] = running
	}
	for i := 1; inner != 0 && i < len(entries); i++ {
		if cut := entries[i-1].last + 1; cut<<(64-shift) != 0 && entries[i-1].group.number != entries[i].group.number {
			firsts[cut>>shift] = 0
		}
	}
	return firsts
}

func (x *index) firstOf(hash uint64) uint16 { return x.firsts[hash>>(x.firstsShift&63)] }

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
