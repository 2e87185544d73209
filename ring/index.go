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
//
// It has two tables. Each divides the hash space into equal slots, and the top
// bits of a hash (hash >> shift) are the number of its slot. A cut is the border
// between two ranges. Most slots have none in them, so one read answers a lookup.
type index struct {
	// firstOwners has for each slot the number of the first node to read from, or 0
	// if that differs within the slot. At two bytes a slot, a default ring's table
	// fits in the L1 cache.
	firstOwners []uint16
	ownersShift uint8
	// table has for each slot the position of the first entry that reaches into it.
	// One more slot at the end has the position of the last entry.
	table   []uint32
	shift   uint8
	entries []entry
	// routings has a copy of each entry's routing, if the ring has replicas. Nearly
	// every range then has a group of its own. Those are too many for the processor's
	// cache, and with the copy a lookup gets from the table to the owners without one.
	routings []routing
	sum      uint64 // the entries' part of the ring's checksum
}

func newIndex(entries []entry, replicas int) index {
	var routings []routing
	if replicas > 1 {
		routings = make([]routing, len(entries))
	}
	var cuts, sum uint64
	for i, e := range entries {
		if i < len(routings) {
			routings[i] = e.group.routing
		}
		cuts |= e.last + 1
		sum = mix(sum, mix(mix(e.last, e.version), e.group.sum))
	}
	// A table has 16 slots for each range, so that few slots have a cut in them. To
	// save memory it stops growing at 2^maxBits slots, until it is down to one slot
	// a range. And it is never finer than the cuts: 16,384 partitions need 14 bits.
	rangeBits, cutBits := bits.Len(uint(len(entries))), 64-bits.TrailingZeros64(cuts)
	shiftFor := func(maxBits int) uint8 {
		slotBits := max(min(rangeBits+4, maxBits), rangeBits)
		slotBits = max(min(slotBits, cutBits), 1)
		return uint8(64 - slotBits)
	}
	x := index{ownersShift: shiftFor(21), shift: shiftFor(16), entries: entries, routings: routings, sum: sum}
	// Here and below, &63 spares the compiler its check for a shift of 64 or more.
	x.firstOwners, x.table = fillFirstOwners(entries, x.ownersShift&63), fillTable(entries, x.shift&63)
	return x
}

// Both tables are filled in two passes. First each range marks one slot, and then
// the marks are carried forward over the slots that follow. A loop over each range's
// slots would be simpler but slower, since the CPU cannot predict its length.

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

func fillFirstOwners(entries []entry, shift uint8) []uint16 {
	owners := make([]uint16, 1<<(64-shift))
	offsetInSlot := func(hash uint64) uint64 { return hash << (64 - shift) }
	// A mark is the XOR of a range's number and that of the range before, so that
	// a running XOR over the marks gives the number itself.
	var start, allOffsets uint64
	var previous uint16
	for _, e := range entries {
		owners[start>>shift] ^= e.group.number ^ previous
		allOffsets |= offsetInSlot(start)
		start, previous = e.last+1, e.group.number
	}
	running := uint16(0)
	for slot, mark := range owners {
		running ^= mark
		owners[slot] = running
	}
	if allOffsets == 0 {
		return owners // every cut is on the border of a slot
	}
	for i := 1; i < len(entries); i++ {
		cut := entries[i-1].last + 1
		if offsetInSlot(cut) != 0 && entries[i-1].group.number != entries[i].group.number {
			owners[cut>>shift] = 0
		}
	}
	return owners
}

func (x *index) firstOwnerNumber(hash uint64) uint16 { return x.firstOwners[hash>>(x.ownersShift&63)] }

// searchOwnerNumber is for a slot whose firstOwnerNumber is 0. It gives 0 only if the range has no owner.
func (x *index) searchOwnerNumber(hash uint64) uint16 {
	return x.entries[x.position(hash)].group.number
}

// firstInSlot returns the position of the first entry of a hash's slot. It is small enough
// to be inlined. In the rare case that the entry ends before the hash, call position.
func (x *index) firstInSlot(hash uint64) int { return int(x.table[hash>>(x.shift&63)]) }

func (x *index) routingAt(i int) *routing {
	if i < len(x.routings) {
		return &x.routings[i]
	}
	return &x.entries[i].group.routing
}

// position returns where in entries the range of a hash is.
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
	if m := e.group.moving; m != nil {
		rg.Next, rg.Moving = m.next, true
	}
	return rg
}
