package records

import (
	"bytes"
	"cmp"
	"slices"
	"sort"
	"sync"

	"github.com/ringward/ringward/ring"
)

// maxBlock is how many entries a block may have, and so an insert may have to move.
const maxBlock = 128

// shard is a sorted list of entries, cut into blocks, none of them empty.
type shard struct {
	mu     sync.RWMutex
	blocks [][]entry
	slabs  slabs
}

// entry stands for a record. It has no pointer, so the garbage collector reads no block.
type entry struct {
	hash uint64
	extent
}

func (s *shard) record(e entry) Record { return parseFrame(s.slabs.bytes(e.extent)).Record }

// compare reads the record only if the hashes are equal.
func (s *shard) compare(e entry, p Position) int {
	if e.hash != p.Hash {
		return cmp.Compare(e.hash, p.Hash)
	}
	return bytes.Compare(s.record(e).Key, p.Key)
}

// place is where an entry is or would go. Past the last entry, it is the end of the last block.
type place struct{ block, index int }

// seek returns the place of the first entry that is not before a position.
func (s *shard) seek(p Position) place {
	if len(s.blocks) == 0 {
		return place{}
	}
	b := sort.Search(len(s.blocks)-1, func(b int) bool { return s.compare(s.blocks[b][len(s.blocks[b])-1], p) >= 0 })
	block := s.blocks[b]
	return place{block: b, index: sort.Search(len(block), func(i int) bool { return s.compare(block[i], p) >= 0 })}
}

// placeAfter returns the place after an entry's, and whether a new hash belongs just there.
func (s *shard) placeAfter(at place, hash uint64) (next place, belongs bool) {
	block := s.blocks[at.block]
	next = place{block: at.block, index: at.index + 1}
	if next.index == len(block) && at.block+1 < len(s.blocks) {
		next = place{block: at.block + 1}
	}
	following := s.blocks[next.block][next.index:]
	return next, block[at.index].hash < hash && (len(following) == 0 || hash < following[0].hash)
}

// entryAt returns the entry at a place if it has that position, and otherwise nil.
func (s *shard) entryAt(at place, p Position) *entry {
	if len(s.blocks) == 0 || at.index == len(s.blocks[at.block]) {
		return nil
	}
	e := &s.blocks[at.block][at.index]
	if s.compare(*e, p) != 0 {
		return nil
	}
	return e
}

func (s *shard) get(p Position) Record {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if e := s.entryAt(s.seek(p), p); e != nil {
		return s.record(*e)
	}
	return Record{}
}

// merge takes records that have a size between them.
func (s *shard) merge(records []Record, size int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// at is the place of the record before, once there is one. A copy is sorted, so most
	// of its records go right after that, and need no search.
	var at place
	var hasPlace bool
	for i := range records {
		r := &records[i]
		if r.Stamp.IsZero() {
			continue
		}
		var old *entry
		var isNext bool
		if hasPlace {
			at, isNext = s.placeAfter(at, r.Hash)
		}
		if !isNext {
			at = s.seek(r.Position)
			old = s.entryAt(at, r.Position)
		}
		hasPlace = true
		if old == nil {
			at = s.insert(at, entry{hash: r.Hash, extent: s.store(r, size)})
		} else if r.Stamp.After(s.record(*old).Stamp) {
			s.slabs.letGo(old.extent)
			old.extent = s.store(r, size)
		}
		size -= r.size()
	}
	s.compactIfHalfDead()
}

// store writes a record to the slabs. expected is as for slabs.take.
func (s *shard) store(r *Record, expected int) extent {
	x := s.slabs.take(r.size(), expected)
	appendFrame(s.slabs.bytes(x)[:0], r.kind(), r)
	return x
}

// insert returns where the entry is afterwards.
func (s *shard) insert(at place, e entry) place {
	const half = maxBlock / 2
	switch {
	case len(s.blocks) == 0:
		s.blocks = append(s.blocks, nil)
	case at.index == maxBlock:
		// Only the last block is added to at its end, as a copy does. That leaves it full.
		s.blocks = append(s.blocks, make([]entry, 0, maxBlock))
		at = place{block: at.block + 1}
	case len(s.blocks[at.block]) == maxBlock:
		full := s.blocks[at.block]
		s.blocks = slices.Replace(s.blocks, at.block, at.block+1, full[:half], append(make([]entry, 0, maxBlock), full[half:]...))
		if at.index > half {
			at = place{block: at.block + 1, index: at.index - half}
		}
	}
	block := s.blocks[at.block]
	block = append(block, e)
	if at.index < len(block)-1 {
		copy(block[at.index+1:], block[at.index:])
		block[at.index] = e
	}
	s.blocks[at.block] = block
	return at
}

// compactIfHalfDead copies the records to new slabs, so that the old ones are freed.
func (s *shard) compactIfHalfDead() {
	if s.slabs.dead <= s.slabs.live {
		return
	}
	old := s.slabs
	s.slabs = slabs{}
	for _, block := range s.blocks {
		for i := range block {
			data := old.bytes(block[i].extent)
			block[i].extent = s.slabs.take(len(data), old.live-s.slabs.live)
			copy(s.slabs.bytes(block[i].extent), data)
		}
	}
}

// scan reports whether the scan goes on in the next shard.
func (s *shard) scan(from Position, last uint64, visit func(Record) bool) (more bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	at := s.seek(from)
	var r Record
	for _, block := range s.blocks[at.block:] {
		for i, e := range block[at.index:] {
			if i%readAhead == 0 {
				s.touch(block[at.index+i:], last)
			}
			if e.hash > last {
				return false
			}
			r.setFrom(s.slabs.bytes(e.extent))
			if !visit(r) {
				return false
			}
		}
		at.index = 0
	}
	return true
}

// readAhead is how many records a scan has the processor fetch at once.
const readAhead = 32

// touch reads a few bytes of each of the next records. They lie in the slabs in the order
// in which they were written. In a loop this short their cache misses overlap, where a scan
// would wait for each in turn. It is not inlined, so that the compiler cannot drop the reads.
//
//go:noinline
func (s *shard) touch(entries []entry, last uint64) (sum byte) {
	for _, e := range entries[:min(len(entries), readAhead)] {
		if e.hash > last {
			break
		}
		data := s.slabs.bytes(e.extent)
		sum += data[0] + data[len(data)/2] + data[len(data)-1]
	}
	return sum
}

// drop removes the entries for which goes is true. They must all lie in the span.
func (s *shard) drop(span ring.Span, goes func(entry) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for b := s.seek(Position{Hash: span.First}).block; b < len(s.blocks) && s.blocks[b][0].hash <= span.Last; b++ {
		s.blocks[b] = slices.DeleteFunc(s.blocks[b], func(e entry) bool {
			if !goes(e) {
				return false
			}
			s.slabs.letGo(e.extent)
			return true
		})
	}
	s.blocks = slices.DeleteFunc(s.blocks, func(block []entry) bool { return len(block) == 0 })
	s.compactIfHalfDead()
}
