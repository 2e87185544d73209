package ringstore

import (
	"context"
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// readRings reads from scratch every ring whose live keys start with a prefix.
func (r *reader) readRings(ctx context.Context, prefix string) (map[string]ringResult, error) {
	u, err := r.readLiveKeys(ctx, prefix)
	if err != nil {
		return nil, err
	}
	return u.results(ctx, r.revision)
}

// readRing reads one ring from scratch.
func (r *reader) readRing(ctx context.Context, name string) (ringResult, error) {
	results, err := r.readRings(ctx, liveKey(name, ""))
	return results[name], err
}

// readLiveKeys gives builders the live keys that start with a prefix. None has
// its epoch yet, which is the costly part.
func (r *reader) readLiveKeys(ctx context.Context, prefix string) (*update, error) {
	u := r.s.newUpdate()
	u.fromScratch = true
	for kv, err := range r.keysWithPrefix(ctx, prefix) {
		if err != nil {
			return nil, err
		}
		if err := u.take(ctx, keyEvent{kv: kv, key: r.s.parse(kv.Key), revision: r.revision}); err != nil {
			return nil, err
		}
	}
	return u, nil
}

// loadEpoch gives a builder that has only its live keys the epoch that its head names.
func (b *snapshotBuilder) loadEpoch(ctx context.Context, r *reader) error {
	checkpointKeys, deltaKeys := r.s.prefix+checkpoints(b.name).prefix, r.s.prefix+deltas(b.name).prefix
	loaded, err := r.replay(ctx, b.name, b.head.Epoch)
	if err != nil {
		return fmt.Errorf("epoch %d cannot be read from etcd keys %s and %s: %w", b.head.Epoch, checkpointKeys, deltaKeys, err)
	}
	if loaded.Name() != b.name {
		return fmt.Errorf("etcd keys %s hold ring %s", checkpointKeys, loaded.Name())
	}
	b.setRing(loaded, deltaRecord(loaded, nil)) // watchers resume after this record, and are never sent it
	if err := b.checkNoLaterEpoch(ctx, r); err != nil {
		return err
	}
	return b.checkLastChangeKey(ctx, r)
}

// checkNoLaterEpoch refuses an old head, from which epoch numbers would be used again.
func (b *snapshotBuilder) checkNoLaterEpoch(ctx context.Context, r *reader) error {
	log := deltas(b.name)
	later, err := r.firstNumber(ctx, log, log.key(b.Ring.Epoch()+1))
	if err != nil {
		return err
	}
	if later != 0 {
		return fmt.Errorf("etcd key %s is at epoch %d, although there is an epoch %d", r.s.prefix+liveKey(b.name, headLeaf), b.Ring.Epoch(), later)
	}
	return nil
}

// checkLastChangeKey requires that key of a ring that has had changes. Without
// it, their ids would be used again.
func (b *snapshotBuilder) checkLastChangeKey(ctx context.Context, r *reader) error {
	if b.lastChangeRevision != 0 {
		return nil
	}
	ended := endedChanges(b.name)
	newestEnded, err := r.firstNumber(ctx, ended, ended.prefix)
	if err != nil {
		return err
	}
	if newestEnded != 0 || len(b.Open) > 0 {
		return fmt.Errorf("etcd key %s is missing", r.s.prefix+liveKey(b.name, lastChangeLeaf))
	}
	return nil
}

// firstNumber returns the number of a series' first key that is not before from, or zero.
func (r *reader) firstNumber(ctx context.Context, of series, from string) (uint64, error) {
	found, err := r.get(ctx, from, r.s.until(of.end()), clientv3.WithLimit(1), clientv3.WithKeysOnly())
	if err != nil || len(found.Kvs) == 0 {
		return 0, err
	}
	key := found.Kvs[0].Key
	if !of.has(r.s.withoutPrefix(key)) {
		return 0, nil
	}
	return of.number(key), nil
}
