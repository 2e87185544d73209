package ringstore

import (
	"context"
	"errors"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// keyEvent is a key that the watch saw written or deleted, or that a read found.
type keyEvent struct {
	kv      *mvccpb.KeyValue
	key     parsedKey
	deleted bool
	// revision is one at which the value's chunks, if it has any, can be read.
	revision int64
}

// update turns key events into new snapshots of the rings that they belong to.
type update struct {
	s        *Store
	builders map[string]*snapshotBuilder
	// fromScratch says that the events are all of the rings' live keys. Otherwise
	// they are changes to the snapshots in the mirror.
	fromScratch bool
}

func (s *Store) newUpdate() *update {
	return &update{s: s, builders: map[string]*snapshotBuilder{}}
}

// errReadFromScratch fails a builder whose ring can only be judged by all of its keys.
var errReadFromScratch = errors.New("the ring must be read afresh")

// takeAll takes events of the watch.
func (u *update) takeAll(ctx context.Context, events []*clientv3.Event) error {
	for _, event := range events {
		err := u.take(ctx, keyEvent{
			kv:       event.Kv,
			key:      u.s.parse(event.Kv.Key),
			deleted:  event.Type == clientv3.EventTypeDelete,
			revision: event.Kv.ModRevision,
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// take returns an error only if the whole update cannot go on. A key that is
// damaged fails its own ring's builder.
func (u *update) take(ctx context.Context, e keyEvent) error {
	switch u.s.withoutPrefix(e.kv.Key) {
	case formatKey:
		return errFormatChanged
	case lastCommitKey:
		if e.deleted || len(e.kv.Value) > 0 {
			return errRestoring
		}
	}
	if !e.key.mirrored() || u.prunesOldDelta(e) {
		return nil
	}
	b := u.builder(e.key.ring)
	if b.err == nil {
		b.err = b.take(ctx, u.s.readerAt(e.revision), e)
	}
	if isEtcdFailure(b.err) {
		return b.err
	}
	return nil
}

// prunesOldDelta reports whether an event deletes a delta that a checkpoint has replaced.
func (u *update) prunesOldDelta(e keyEvent) bool {
	if e.key.area != logArea || !e.deleted {
		return false
	}
	newest := u.s.Snapshot(e.key.ring)
	if newest == nil {
		return false
	}
	if b := u.builders[e.key.ring]; b != nil {
		newest = &b.Snapshot
	}
	return deltas(e.key.ring).number(e.kv.Key) <= newest.head.Checkpoint.Epoch
}

// builder returns a ring's builder, and makes it on first use.
func (u *update) builder(name string) *snapshotBuilder {
	if b := u.builders[name]; b != nil {
		return b
	}
	b := &snapshotBuilder{name: name}
	u.builders[name] = b
	if u.fromScratch {
		return b
	}
	snap, damage := u.s.Lookup(name)
	if snap != nil {
		b.Snapshot = *snap
		b.lastOldRecord = snap.newestRecord()
	}
	if damage != nil {
		b.err = errReadFromScratch
	}
	return b
}

// results finishes the builders. A ring whose events make no snapshot is read
// from scratch, and is damaged only if that makes none either.
func (u *update) results(ctx context.Context, revision int64) (map[string]ringResult, error) {
	results := make(map[string]ringResult, len(u.builders))
	r := u.s.readerAt(revision)
	for name, b := range u.builders {
		snap, err := b.finish(ctx, r)
		switch {
		case err == nil:
			results[name] = ringResult{snap: snap}
		case isEtcdFailure(err):
			return nil, err
		case u.fromScratch:
			results[name] = ringResult{damage: &Damage{Ring: name, cause: err, revision: revision}}
		default:
			b.firstNewRecord = nil // the ring's chain of records ends, and its watchers start again
			results[name], err = r.readRing(ctx, name)
			if err != nil {
				return nil, err
			}
		}
	}
	return results, nil
}

// publish puts the snapshots of a revision in the mirror, which is then at mirrorRevision.
func (u *update) publish(ctx context.Context, revision, mirrorRevision int64) error {
	results, err := u.results(ctx, revision)
	if err != nil {
		return err
	}
	leasesNeedWork := false
	for _, b := range u.builders {
		if b.firstNewRecord != nil {
			b.lastOldRecord.Next = b.firstNewRecord
		}
		leasesNeedWork = leasesNeedWork || b.leaseLacksKey
	}
	u.s.publish(results, mirrorRevision)
	if leasesNeedWork {
		u.s.noteLeasesChanged()
	}
	return nil
}
