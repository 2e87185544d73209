package records

import (
	"context"
	"slices"
	"sort"
	"sync"

	"github.com/ringward/ringward/ring"
)

// Memory is a Storage that keeps nothing across a restart. The zero value is empty
// and ready to use.
type Memory struct {
	// A hash's top bits choose its shard.
	shards [1 << shardBits]shard
}

const (
	shardBits = 10
	// maxBlock is how many entries a block may have, and so an insert may have to move.
	maxBlock = 128
	// maxSlab is how many bytes of records are allocated together.
	maxSlab = 64 << 10
)

func shardOf(hash uint64) uint64 { return hash >> (64 - shardBits) }

// shard is a sorted list of entries, cut into blocks, none of them empty.
type shard struct {
	mu     sync.RWMutex
	blocks [][]entry
	// Records that arrive together share a slab, which is freed only when the last of them
	// is gone. live counts the bytes of the entries, and dead those that were let go since
	// the last compaction.
	live, dead int
}

// entry is a record as Record.Append writes it. Its bytes never change.
type entry struct {
	hash uint64
	data []byte
}

func (e entry) record() Record { return parseFrame(e.data).Record }

func (e entry) before(p Position) bool {
	if e.hash != p.Hash {
		return e.hash < p.Hash
	}
	return e.record().Compare(p) < 0
}

// Get implements Storage.
func (m *Memory) Get(_ context.Context, at Position) (Record, error) {
	s := &m.shards[shardOf(at.Hash)]
	s.mu.RLock()
	defer s.mu.RUnlock()
	if e := s.entryAt(s.seek(at), at); e != nil {
		return e.record(), nil
	}
	return Record{}, nil
}

// Merge implements Storage.
func (m *Memory) Merge(_ context.Context, records []Record) error {
	for len(records) > 0 {
		// A copy is sorted, so many records in a row are for the same shard.
		number := shardOf(records[0].Hash)
		count, size := 0, 0
		for count < len(records) && size < maxSlab && shardOf(records[count].Hash) == number {
			size += records[count].size()
			count++
		}
		m.shards[number].merge(records[:count], size)
		records = records[count:]
	}
	return nil
}

// Scan implements Storage.
func (m *Memory) Scan(_ context.Context, from Position, last uint64, visit func(Record) bool) error {
	for number := shardOf(from.Hash); number <= shardOf(last); number++ {
		if more := m.shards[number].scan(from, last, visit); !more {
			break
		}
	}
	return nil
}

// Drop implements Storage.
func (m *Memory) Drop(_ context.Context, spans ring.Spans) error {
	for _, span := range spans {
		for number := shardOf(span.First); number <= shardOf(span.Last); number++ {
			m.shards[number].drop(span, func(e entry) bool { return span.Contains(e.hash) })
		}
	}
	return nil
}

// Remove implements Remover.
func (m *Memory) Remove(_ context.Context, positions []Position) error {
	for _, at := range positions {
		isAt := func(e entry) bool { return e.hash == at.Hash && e.record().Compare(at) == 0 }
		m.shards[shardOf(at.Hash)].drop(ring.Span{First: at.Hash, Last: at.Hash}, isAt)
	}
	return nil
}

// place is where an entry is or would go. Past the last entry, it is the end of the last block.
type place struct{ block, index int }

// seek returns the place of the first entry that is not before a position.
func (s *shard) seek(p Position) place {
	if len(s.blocks) == 0 {
		return place{}
	}
	b := sort.Search(len(s.blocks)-1, func(b int) bool { return !s.blocks[b][len(s.blocks[b])-1].before(p) })
	block := s.blocks[b]
	if block[len(block)-1].before(p) {
		return place{block: b, index: len(block)}
	}
	return place{block: b, index: sort.Search(len(block), func(i int) bool { return !block[i].before(p) })}
}

// entryAt returns the entry at a place if it has that position, and otherwise nil.
func (s *shard) entryAt(at place, p Position) *entry {
	if len(s.blocks) == 0 || at.index == len(s.blocks[at.block]) {
		return nil
	}
	e := &s.blocks[at.block][at.index]
	if e.hash != p.Hash || e.record().Compare(p) != 0 {
		return nil
	}
	return e
}

// merge takes records that have a size between them.
func (s *shard) merge(records []Record, size int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var slab []byte
	for i := range records {
		r := &records[i]
		at := s.seek(r.Position)
		old := s.entryAt(at, r.Position)
		var have Record
		if old != nil {
			have = old.record()
		}
		if !r.Stamp.After(have.Stamp) {
			continue
		}
		if slab == nil {
			slab = make([]byte, 0, size)
		}
		start := len(slab)
		slab = r.Append(slab)
		e := entry{hash: r.Hash, data: slab[start:]}
		s.live += len(e.data)
		if old == nil {
			s.insert(at, e)
		} else {
			s.letGo(*old)
			*old = e
		}
	}
	s.dead += cap(slab) - len(slab)
	s.compactIfHalfDead()
}

func (s *shard) insert(at place, e entry) {
	switch {
	case len(s.blocks) == 0:
		s.blocks = append(s.blocks, []entry{e})
	case at.index == maxBlock:
		// Only the last block is added to at its end, as a copy does. That leaves it full.
		s.blocks = append(s.blocks, append(make([]entry, 0, maxBlock), e))
	case len(s.blocks[at.block]) == maxBlock:
		whole := slices.Insert(s.blocks[at.block], at.index, e)
		s.blocks = slices.Replace(s.blocks, at.block, at.block+1, slices.Clone(whole[:maxBlock/2]), slices.Clone(whole[maxBlock/2:]))
	default:
		s.blocks[at.block] = slices.Insert(s.blocks[at.block], at.index, e)
	}
}

func (s *shard) letGo(e entry) {
	s.live -= len(e.data)
	s.dead += len(e.data)
}

// compactIfHalfDead copies the entries to one new slab, so that the old ones are freed.
func (s *shard) compactIfHalfDead() {
	if s.dead <= s.live {
		return
	}
	slab := make([]byte, 0, s.live)
	for _, block := range s.blocks {
		for i := range block {
			start := len(slab)
			slab = append(slab, block[i].data...)
			block[i].data = slab[start:]
		}
	}
	s.dead = 0
}

// scan reports whether the scan goes on in the next shard.
func (s *shard) scan(from Position, last uint64, visit func(Record) bool) (more bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	at := s.seek(from)
	for _, block := range s.blocks[at.block:] {
		for i, e := range block[at.index:] {
			if i%readAhead == 0 {
				touch(block[at.index+i:], last)
			}
			if e.hash > last || !visit(e.record()) {
				return false
			}
		}
		at.index = 0
	}
	return true
}

// readAhead is how many records a scan has the processor fetch at once.
const readAhead = 16

// touch reads a few bytes of each of the next records. Those that were written one by one lie all
// over the heap. In a loop this short their cache misses overlap, where a scan would wait
// for each in turn. It is not inlined, so that the compiler cannot drop the reads.
//
//go:noinline
func touch(entries []entry, last uint64) (sum byte) {
	for _, e := range entries[:min(len(entries), readAhead)] {
		if e.hash > last {
			break
		}
		sum += e.data[0] + e.data[len(e.data)/2] + e.data[len(e.data)-1]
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
			s.letGo(e)
			return true
		})
	}
	s.blocks = slices.DeleteFunc(s.blocks, func(block []entry) bool { return len(block) == 0 })
	s.compactIfHalfDead()
}
