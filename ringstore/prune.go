package ringstore

import (
	"context"
	"math"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// Prune deletes what is not needed to read a ring's newest keep epochs and
// its newest keep ended changes. A change in waves counts as one epoch, so that it does
// not push the rest of history out. Prune works on a full store, and beside commits.
func (s *Store) Prune(ctx context.Context, leadership Leadership, snap *Snapshot, keep int) error {
	name := snap.Ring.Name()
	firstEpoch, err := s.oldestNeededCheckpoint(ctx, snap, keep)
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

// oldestNeededCheckpoint returns the one from which the epochs that are kept
// can be read, or zero if the ring has no others.
func (s *Store) oldestNeededCheckpoint(ctx context.Context, snap *Snapshot, keep int) (uint64, error) {
	oldestKept, err := s.oldestKeptEpoch(ctx, snap, keep)
	if err != nil || oldestKept == 0 {
		return 0, err
	}
	return s.nthNewest(ctx, checkpoints(snap.Ring.Name()), oldestKept, 1)
}

// mostWaveEpochs is how many epochs of waves are kept at most, for each other epoch that may be.
const mostWaveEpochs = 20

// oldestKeptEpoch counts keep epochs back, and then as many more as waves have
// taken among them. It returns zero if the ring has fewer.
func (s *Store) oldestKeptEpoch(ctx context.Context, snap *Snapshot, keep int) (uint64, error) {
	all := entries(snap.Ring.Name())
	oldest, err := s.nthNewest(ctx, all, math.MaxUint64, keep)
	for counted := keep; err == nil && oldest != 0 && snap.head.WaveEpochs != 0; {
		var entry storedEntry
		entry, _, err = newestUpTo[storedEntry](ctx, s.newReader(), all, oldest)
		// The count starts again when a backup is restored.
		ofWaves := snap.head.WaveEpochs - min(entry.WaveEpochs, snap.head.WaveEpochs)
		missing := keep + int(min(ofWaves, uint64(keep*mostWaveEpochs))) - counted
		if err != nil || missing <= 0 {
			break
		}
		missing = max(missing, keep/10) // or a long run of waves would take a read for every few
		counted += missing
		oldest, err = s.nthNewest(ctx, all, oldest, missing+1)
	}
	return oldest, err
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
