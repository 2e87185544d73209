package records

import (
	"bytes"
	"context"
	"slices"

	"github.com/ringward/ringward/client/internal/purge"
	"github.com/ringward/ringward/ring"
)

// Remover is what a Storage may also implement. Without it, deletes are purged through
// Drop. That leaves those which share their hash with a value, as on a ring with a hash_tag.
type Remover interface {
	// Remove durably removes the records at some positions. Nothing writes to those meanwhile.
	Remove(ctx context.Context, positions []Position) error
}

// A batch of deletes ends once it has this many, or this many bytes of keys. Requests for
// its ranges wait while it is removed.
const (
	deletesInBatch  = 1024
	keyBytesInBatch = 256 << 10
)

var _ purge.Store = Store{}

// Purges is for package node, like the three methods below. On a shared ring, the callers
// of an earlier protocol would take their stamps without regard to the purged deletes.
func (s Store) Purges(handoff ring.Handoff) bool {
	return s.Earlier == nil || handoff == ring.Exclusive
}

// NextDeletes returns the next batch of deletes.
func (s Store) NextDeletes(ctx context.Context, spans ring.Spans, after *purge.Delete) ([]purge.Delete, error) {
	var deletes []purge.Delete
	var keyBytes int
	isFull := func() bool { return len(deletes) >= deletesInBatch || keyBytes >= keyBytesInBatch }
	add := func(r Record) {
		if r.Deleted && !isFull() {
			deletes = append(deletes, purge.Delete{Hash: r.Hash, Key: bytes.Clone(r.Key), Stamp: r.Stamp})
			keyBytes += len(r.Key)
		}
	}
	for _, span := range spans {
		c := newCursor(span)
		if after != nil && after.Hash >= span.First {
			c.next = Position{Hash: after.Hash, Key: slices.Concat(after.Key, []byte{0})}
			c.done = after.Hash > span.Last
		}
		for !c.done && !isFull() {
			if err := c.advance(ctx, s.Storage, pageBytes, add); err != nil {
				return nil, err
			}
		}
	}
	return deletes, nil
}

// KeepDeletes merges the deletes that the storage lacks, which are seldom any.
func (s Store) KeepDeletes(ctx context.Context, deletes []purge.Delete) error {
	var lacking []Record
	for _, d := range deletes {
		if err := checkLengths(len(d.Key), 0); err != nil {
			return err
		}
		have, err := s.Storage.Get(ctx, positionOf(d))
		if err != nil {
			return err
		}
		if d.Stamp.After(have.Stamp) {
			lacking = append(lacking, Record{Position: positionOf(d), Stamp: d.Stamp, Deleted: true})
		}
	}
	if len(lacking) == 0 {
		return nil
	}
	return s.Storage.Merge(ctx, lacking)
}

// RemoveDeletes removes those of the deletes that no later write has replaced.
func (s Store) RemoveDeletes(ctx context.Context, deletes []purge.Delete) (int, error) {
	var positions []Position
	for _, d := range deletes {
		have, err := s.Storage.Get(ctx, positionOf(d))
		if err != nil {
			return 0, err
		}
		if have.Deleted && have.Stamp == d.Stamp {
			positions = append(positions, positionOf(d))
		}
	}
	if len(positions) == 0 {
		return 0, nil
	}
	if remover, ok := s.Storage.(Remover); ok {
		return len(positions), remover.Remove(ctx, positions)
	}
	return s.dropWholeHashes(ctx, positions)
}

// dropWholeHashes drops each hash that has no records but those at the positions.
func (s Store) dropWholeHashes(ctx context.Context, positions []Position) (dropped int, err error) {
	slices.SortFunc(positions, Position.Compare)
	var spans ring.Spans
	for i, at := range positions {
		if i > 0 && positions[i-1].Hash == at.Hash {
			continue
		}
		count, allAreGiven := 0, true
		err := s.Storage.Scan(ctx, Position{Hash: at.Hash}, at.Hash, func(r Record) bool {
			_, given := slices.BinarySearchFunc(positions, r.Position, Position.Compare)
			allAreGiven = allAreGiven && given
			count++
			return allAreGiven
		})
		if err != nil {
			return 0, err
		}
		if allAreGiven {
			spans = spans.Add(ring.Span{First: at.Hash, Last: at.Hash})
			dropped += count
		}
	}
	if len(spans) == 0 {
		return 0, nil
	}
	return dropped, s.Storage.Drop(ctx, spans)
}

func positionOf(d purge.Delete) Position { return Position{Hash: d.Hash, Key: d.Key} }
