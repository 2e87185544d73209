package ringstore

import (
	"cmp"
	"context"
	"iter"
	"math"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// Epoch returns a ring as it was.
func (s *Store) Epoch(ctx context.Context, name string, epoch uint64) (*ring.Ring, error) {
	s.longReads.Add(1)
	defer s.longReads.Add(-1)
	return s.at(0).replay(ctx, name, epoch)
}

func (v *view) replay(ctx context.Context, name string, epoch uint64) (*ring.Ring, error) {
	checkpoint, found, err := newest[ring.Delta](ctx, v, checkpoints(name), epoch)
	if err != nil {
		return nil, err
	}
	if !found {
		return nil, refusal.Gone.Errorf("epoch %d of ring %s is older than the history that is kept", epoch, name)
	}
	if checkpoint.Epoch == epoch {
		return ring.Load(&checkpoint)
	}
	since := deltaStack{&checkpoint}
	for delta, err := range v.readDeltas(ctx, deltas(name).key(checkpoint.Epoch+1), deltas(name).key(epoch+1)) {
		if err == nil {
			err = since.push(&delta)
		}
		if err != nil {
			return nil, err
		}
	}
	if reached := since[len(since)-1].Epoch; reached != epoch {
		return nil, refusal.NotFound.Errorf("ring %s has no epoch %d: the nearest before it is %d", name, epoch, reached)
	}
	for len(since) > 1 {
		if err := since.joinTop(); err != nil {
			return nil, err
		}
	}
	return ring.Load(since[0])
}

// deltaStack holds deltas that follow each other, each less than half the size
// of the one before. Joining two copies both, so small deltas are joined to each
// other before they are to a large one.
type deltaStack []*ring.Delta

func (s *deltaStack) push(d *ring.Delta) error {
	size := func(d *ring.Delta) int { return len(d.Ranges) + len(d.Nodes) + len(d.Gone) }
	*s = append(*s, d)
	for n := len(*s); n > 1 && size((*s)[n-2]) <= 2*size((*s)[n-1]); n-- {
		if err := s.joinTop(); err != nil {
			return err
		}
	}
	return nil
}

func (s *deltaStack) joinTop() error {
	n := len(*s)
	both, err := (*s)[n-2].Then((*s)[n-1])
	*s = slices.Replace(*s, n-2, n, both)
	return err
}

// readDeltas is a scan of deltas that also ends with ctx between two pages, since
// decoding one page can take seconds.
func (v *view) readDeltas(ctx context.Context, from, end string) iter.Seq2[ring.Delta, error] {
	return func(yield func(ring.Delta, error) bool) {
		for delta, err := range scan[ring.Delta](ctx, v, from, end, 64) {
			err = cmp.Or(err, refusal.Unavailable.Wrap(ctx.Err()))
			if !yield(delta, err) || err != nil {
				return
			}
		}
	}
}

// Deltas yields the oldest epoch that is kept, as a snapshot, and then every delta after it.
func (s *Store) Deltas(ctx context.Context, name string) iter.Seq2[ring.Delta, error] {
	return func(yield func(ring.Delta, error) bool) {
		s.longReads.Add(1)
		defer s.longReads.Add(-1)
		v := s.at(0)
		found, err := v.get(ctx, checkpoints(name).prefix, clientv3.WithPrefix(), clientv3.WithKeysOnly())
		if err != nil {
			yield(ring.Delta{}, err)
		}
		if err != nil || len(found.Kvs) == 0 {
			return
		}
		oldest := checkpoints(name).number(found.Kvs[len(found.Kvs)-1].Key)
		checkpoint, _, err := newest[ring.Delta](ctx, v, checkpoints(name), oldest)
		if yield(checkpoint, err) && err == nil {
			v.readDeltas(ctx, deltas(name).key(oldest+1), deltas(name).end())(yield)
		}
	}
}

// EndedChange returns a change that has ended, if it is still kept.
func (s *Store) EndedChange(ctx context.Context, name string, id uint64) (status change.Status, found bool, err error) {
	key := endings(name).key(id)
	for status, err = range scan[change.Status](ctx, s.at(0), key, key+"\x00", 1) {
		found = err == nil
	}
	return status, found, err
}

// EndedChanges yields the changes that have ended, newest first.
func (s *Store) EndedChanges(ctx context.Context, name string, expect int) iter.Seq2[change.Status, error] {
	return scan[change.Status](ctx, s.at(0), endings(name).key(math.MaxUint64), endings(name).end(), expect)
}
