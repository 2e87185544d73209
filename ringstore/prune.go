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
	firstEpoch, err := s.oldestNeededCheckpoint(ctx, name, keep)
	if err != nil {
		return err
	}
	firstChange, err := s.nthNewest(ctx, endedChanges(name), math.MaxUint64, keep)
	if err != nil {
		return err
	}

	t := s.begin(name).when(leadership.stillLeading...).sameRing(snap)
	// An old change that is just ending may have staged chunks among those to be deleted.
	t.when(absent(s.prefix + chunkListPrefix(name)).WithPrefix())
	if firstEpoch > 1 {
		t.deleteOlder(deltas(name), firstEpoch)
		t.deleteOlder(entries(name), firstEpoch)
		t.deleteOlder(checkpoints(name), firstEpoch)
	}
	if firstChange > 1 {
		t.deleteOlder(endedChanges(name), firstChange)
	}
	if len(t.ops) == 0 {
		return nil
	}
	_, err = t.send(ctx, t.ops...)
	return err
}

// oldestNeededCheckpoint returns the one from which a ring's newest keep epochs
// can be read, or zero if the ring has fewer.
func (s *Store) oldestNeededCheckpoint(ctx context.Context, name string, keep int) (uint64, error) {
	oldestKept, err := s.nthNewest(ctx, entries(name), math.MaxUint64, keep)
	if err != nil || oldestKept == 0 {
		return 0, err
	}
	return s.nthNewest(ctx, checkpoints(name), oldestKept, 1)
}

// nthNewest counts back from a number in a series that sorts newest first. It
// returns the number of the nth key, or zero if there are fewer.
func (s *Store) nthNewest(ctx context.Context, of series, from uint64, n int) (uint64, error) {
	found, err := s.get(ctx, of.key(from), s.until(of.end()), clientv3.WithLimit(int64(n)), clientv3.WithKeysOnly())
	if err != nil || len(found.Kvs) < n {
		return 0, err
	}
	return of.number(found.Kvs[n-1].Key), nil
}

// deleteOlder removes a series' keys whose numbers are below firstKept.
func (t *txn) deleteOlder(of series, firstKept uint64) {
	if of.newestFirst {
		t.delete(of.key(firstKept-1), of.end())
	} else {
		t.delete(of.prefix, of.key(firstKept))
	}
}
