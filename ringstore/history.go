package ringstore

import (
	"context"
	"iter"
	"math"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// scan yields the values of the keys from one up to another, all as of one
// revision (zero for now). It reads pages that grow from first keys.
func scan[T any](ctx context.Context, s *Store, from, end string, revision, first int64) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for page := max(first, 1); ; page = min(4*page, 2048) {
			found, err := s.get(ctx, from, s.until(end), clientv3.WithLimit(page), clientv3.WithRev(revision))
			if err != nil {
				yield(*new(T), err)
				return
			}
			if revision == 0 {
				revision = found.Header.Revision
			}
			var kv *mvccpb.KeyValue
			for _, kv = range found.Kvs {
				value, _, err := decode[T](ctx, s, kv, revision)
				if !yield(value, err) || err != nil {
					return
				}
			}
			if !found.More {
				return
			}
			from = string(kv.Key[len(s.prefix):]) + "\x00"
		}
	}
}

// newest returns the value with the highest number up to n in a series that sorts newest first.
func newest[T any](ctx context.Context, s *Store, of series, n uint64, revision int64) (value T, found bool, err error) {
	for value, err = range scan[T](ctx, s, of.key(n), of.end(), revision, 1) {
		return value, err == nil, err
	}
	return value, false, nil
}

// Epoch returns a ring as it was.
func (s *Store) Epoch(ctx context.Context, name string, epoch uint64) (*ring.Ring, error) {
	return s.replay(ctx, name, epoch, 0)
}

func (s *Store) replay(ctx context.Context, name string, epoch uint64, revision int64) (*ring.Ring, error) {
	checkpoint, found, err := newest[ring.Delta](ctx, s, checkpoints(name), epoch, revision)
	if err != nil {
		return nil, err
	}
	if !found {
		return nil, refusal.Gone.Errorf("epoch %d of ring %s is older than the history that is kept", epoch, name)
	}
	r, err := ring.Load(&checkpoint)
	if err != nil || r.Epoch() == epoch {
		return r, err
	}
	for delta, err := range scan[ring.Delta](ctx, s, deltas(name).key(r.Epoch()+1), deltas(name).key(epoch+1), revision, 64) {
		if err == nil {
			r, err = r.Apply(&delta)
		}
		if err != nil {
			return nil, err
		}
	}
	if r.Epoch() != epoch {
		return nil, refusal.NotFound.Errorf("ring %s has no epoch %d: the nearest before it is %d", name, epoch, r.Epoch())
	}
	return r, nil
}

// Deltas yields the oldest epoch that is kept, as a snapshot, and then every delta after it.
func (s *Store) Deltas(ctx context.Context, name string) iter.Seq2[ring.Delta, error] {
	return func(yield func(ring.Delta, error) bool) {
		found, err := s.get(ctx, checkpoints(name).prefix, clientv3.WithPrefix(), clientv3.WithKeysOnly())
		if err != nil {
			yield(ring.Delta{}, err)
		}
		if err != nil || len(found.Kvs) == 0 {
			return
		}
		oldest, revision := checkpoints(name).number(found.Kvs[len(found.Kvs)-1].Key), found.Header.Revision
		checkpoint, _, err := newest[ring.Delta](ctx, s, checkpoints(name), oldest, revision)
		if yield(checkpoint, err) && err == nil {
			scan[ring.Delta](ctx, s, deltas(name).key(oldest+1), deltas(name).end(), revision, 256)(yield)
		}
	}
}

// Entries yields a ring's history from an epoch back. expect is how many the caller is likely to read.
func (s *Store) Entries(ctx context.Context, name string, from uint64, expect int) iter.Seq2[change.Entry, error] {
	return scan[change.Entry](ctx, s, entries(name).key(from), entries(name).end(), 0, int64(expect))
}

// EpochAt returns the epoch that was current at a time, or zero if that was
// before any that is kept.
func (s *Store) EpochAt(ctx context.Context, r *ring.Ring, at time.Time) (epoch uint64, err error) {
	if !at.Before(r.Time()) {
		return r.Epoch(), nil
	}
	for low, high := uint64(1), r.Epoch(); low <= high; {
		mid := low + (high-low)/2
		entry, found, err := newest[change.Entry](ctx, s, entries(r.Name()), mid, 0)
		switch {
		case err != nil:
			return 0, err
		case found && entry.Time.After(at):
			high = entry.Epoch - 1
		default:
			epoch, low = max(epoch, entry.Epoch), mid+1
		}
	}
	return epoch, nil
}

// Ended returns a change that has ended, if it is still kept.
func (s *Store) Ended(ctx context.Context, name string, id uint64) (status change.Status, found bool, err error) {
	key := endings(name).key(id)
	for status, err = range scan[change.Status](ctx, s, key, key+"\x00", 0, 1) {
		found = err == nil
	}
	return status, found, err
}

// Endings yields the changes that have ended, newest first.
func (s *Store) Endings(ctx context.Context, name string, expect int) iter.Seq2[change.Status, error] {
	return scan[change.Status](ctx, s, endings(name).key(math.MaxUint64), endings(name).end(), 0, int64(expect))
}

// Prune deletes what is not needed to read a ring's newest keep epochs and
// its newest keep ended changes.
func (s *Store) Prune(ctx context.Context, term Term, snap *Snapshot, keep int) error {
	name := snap.Ring.Name()
	t := s.begin(name).when(term.holds...).sameRing(snap)
	oldest, err := s.nth(ctx, entries(name), math.MaxUint64, keep)
	if err == nil && oldest != 0 {
		oldest, err = s.nth(ctx, checkpoints(name), oldest, 1)
	}
	if err != nil {
		return err
	}
	if oldest > 1 {
		t.delete(deltas(name).prefix, deltas(name).key(oldest))
		t.delete(entries(name).key(oldest-1), entries(name).end())
		t.delete(checkpoints(name).key(oldest-1), checkpoints(name).end())
	}
	if oldest, err = s.nth(ctx, endings(name), math.MaxUint64, keep); err != nil {
		return err
	}
	if oldest > 1 {
		t.delete(endings(name).key(oldest-1), endings(name).end())
	}
	if len(t.ops) == 0 {
		return nil
	}
	return t.apply(ctx)
}

// nth returns the nth newest number up to from in a series, or zero if it has fewer.
func (s *Store) nth(ctx context.Context, of series, from uint64, n int) (uint64, error) {
	found, err := s.get(ctx, of.key(from), s.until(of.end()), clientv3.WithLimit(int64(n)), clientv3.WithKeysOnly())
	if err != nil || len(found.Kvs) < n {
		return 0, err
	}
	return of.number(found.Kvs[n-1].Key), nil
}
