package records

import (
	"context"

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
	// maxRun is about how many bytes of records a shard merges without letting go of its lock.
	maxRun = 64 << 10
)

func shardOf(hash uint64) uint64 { return hash >> (64 - shardBits) }

// Get implements Storage.
func (m *Memory) Get(_ context.Context, at Position) (Record, error) {
	return m.shards[shardOf(at.Hash)].get(at), nil
}

// Merge implements Storage.
func (m *Memory) Merge(_ context.Context, records []Record) error {
	for len(records) > 0 {
		// A copy is sorted, so many records in a row are for the same shard.
		number := shardOf(records[0].Hash)
		count, size := 0, 0
		for count < len(records) && size < maxRun && shardOf(records[count].Hash) == number {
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
		s := &m.shards[shardOf(at.Hash)]
		isAt := func(e entry) bool { return s.compare(e, at) == 0 }
		s.drop(ring.Span{First: at.Hash, Last: at.Hash}, isAt)
	}
	return nil
}
