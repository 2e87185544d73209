package ringstore

import (
	"cmp"
	"context"
	"iter"
	"math"
	"slices"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/compose"
)

// Epoch returns a ring as it was.
func (s *Store) Epoch(ctx context.Context, name string, epoch uint64) (*ring.Ring, error) {
	s.longReads.Add(1)
	defer s.longReads.Add(-1)
	return s.newReader().replay(ctx, name, epoch)
}

// replay builds an epoch from the newest checkpoint up to it, and the deltas since.
func (r *reader) replay(ctx context.Context, name string, epoch uint64) (*ring.Ring, error) {
	checkpoint, found, err := newestUpTo[ring.Delta](ctx, r, checkpoints(name), epoch)
	if err != nil {
		return nil, err
	}
	if !found {
		return nil, refusal.Gone.Errorf("epoch %d of ring %s is older than the history that is kept", epoch, name)
	}
	if checkpoint.Epoch == epoch {
		return ring.Load(&checkpoint)
	}
	stack := deltaStack{&checkpoint}
	for delta, err := range r.readDeltas(ctx, deltas(name).key(checkpoint.Epoch+1), deltas(name).key(epoch+1)) {
		if err != nil {
			return nil, err
		}
		if err := stack.push(&delta); err != nil {
			return nil, err
		}
	}
	if reached := stack[len(stack)-1].Epoch; reached != epoch {
		return nil, refusal.NotFound.Errorf("ring %s has no epoch %d: the nearest before it is %d", name, epoch, reached)
	}
	for len(stack) > 1 {
		if err := stack.joinTopTwo(); err != nil {
			return nil, err
		}
	}
	return ring.Load(stack[0])
}

// deltaStack holds deltas that follow each other, each less than half the size
// of the one before. Joining two copies both, so small deltas are joined to each
// other before they are to a large one, as runs are in a merge sort.
type deltaStack []*ring.Delta

func (s *deltaStack) push(d *ring.Delta) error {
	*s = append(*s, d)
	for s.topIsTooLarge() {
		if err := s.joinTopTwo(); err != nil {
			return err
		}
	}
	return nil
}

func (s *deltaStack) topIsTooLarge() bool {
	size := func(d *ring.Delta) int { return len(d.Ranges) + len(d.Nodes) + len(d.Gone) }
	n := len(*s)
	return n > 1 && 2*size((*s)[n-1]) >= size((*s)[n-2])
}

func (s *deltaStack) joinTopTwo() error {
	n := len(*s)
	joined, err := compose.Deltas((*s)[n-2], (*s)[n-1])
	*s = slices.Replace(*s, n-2, n, joined)
	return err
}

// readDeltas is a scan of deltas that also notices the end of ctx within a page,
// since decoding one page can take seconds.
func (r *reader) readDeltas(ctx context.Context, from, end string) iter.Seq2[ring.Delta, error] {
	return func(yield func(ring.Delta, error) bool) {
		for delta, err := range scan[ring.Delta](ctx, r, from, end, usualFirstPage) {
			err = cmp.Or(err, refusal.Unavailable.Wrap(ctx.Err()))
			if !yield(delta, err) || err != nil {
				return
			}
		}
	}
}

// EndedChange returns a change that has ended, if it is still kept.
func (s *Store) EndedChange(ctx context.Context, name string, id uint64) (status change.Status, found bool, err error) {
	key := endedChanges(name).key(id)
	return firstValue[change.Status](ctx, s.newReader(), key, keyAfter(key))
}

// EndedChanges yields the changes that have ended, newest first. expect is how
// many the caller is likely to read.
func (s *Store) EndedChanges(ctx context.Context, name string, expect int) iter.Seq2[change.Status, error] {
	ended := endedChanges(name)
	return scan[change.Status](ctx, s.newReader(), ended.key(math.MaxUint64), ended.end(), expect)
}
