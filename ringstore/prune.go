package ringstore

import (
	"context"
	"math"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// Prune deletes what is not needed to read a ring's newest keep epochs and
// its newest keep ended changes. It works on a full store, and beside commits.
func (s *Store) Prune(ctx context.Context, leadership Leadership, snap *Snapshot, keep int) error {
	name := snap.Ring.Name()
	// An old change that is just ending may have chunks among those to be deleted.
	t := s.begin(name).when(leadership.holds...).sameRing(snap).when(absent(s.prefix + stagedArea + name + "/").WithPrefix())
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
	if len(t.ops) > 0 {
		_, err = t.send(ctx, t.ops...)
	}
	return err
}

// nth returns the nth newest number up to from in a series, or zero if it has fewer.
func (s *Store) nth(ctx context.Context, of series, from uint64, n int) (uint64, error) {
	found, err := s.get(ctx, of.key(from), s.until(of.end()), clientv3.WithLimit(int64(n)), clientv3.WithKeysOnly())
	if err != nil || len(found.Kvs) < n {
		return 0, err
	}
	return of.number(found.Kvs[n-1].Key), nil
}
