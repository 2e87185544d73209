package records

const (
	// maxSlab is how many bytes of records are allocated together.
	maxSlab = 64 << 10
	// A record larger than maxShared has a slab to itself, so the end of a shared slab wastes little.
	maxShared = maxSlab / 8
	// slabGrowth keeps the room that a small shard has yet to fill to that part of its size.
	slabGrowth = 8
)

// slabs hold the bytes of one shard's records, as Record.Append writes them. So the records
// of a range lie close together even if they were written one by one, and the garbage
// collector has few objects to mark. Bytes that have been given out are never used again.
type slabs struct {
	all [][]byte
	// free is what is left of the slab that is being filled.
	free extent
	// live counts the bytes that are in use, and dead those that were let go.
	live, dead int
}

// extent is some bytes of a slab.
type extent struct{ slab, offset, size uint32 }

func (s *slabs) bytes(x extent) []byte {
	end := x.offset + x.size
	return s.all[x.slab][x.offset:end:end]
}

// take returns room for a record. expected is how many bytes are about to be taken in all.
func (s *slabs) take(size, expected int) extent {
	s.live += size
	if size > maxShared {
		return s.add(size)
	}
	if size > int(s.free.size) {
		// The records that follow are often of the same size, and then none of the slab is left over.
		count := min(max(size, expected, s.live/slabGrowth), maxSlab) / size
		s.free = s.add(count * size)
	}
	taken := extent{slab: s.free.slab, offset: s.free.offset, size: uint32(size)}
	s.free.offset += taken.size
	s.free.size -= taken.size
	return taken
}

func (s *slabs) add(size int) extent {
	s.all = append(s.all, make([]byte, size))
	return extent{slab: uint32(len(s.all) - 1), size: uint32(size)}
}

func (s *slabs) letGo(x extent) {
	s.live -= int(x.size)
	s.dead += int(x.size)
}
