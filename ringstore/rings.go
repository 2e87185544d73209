package ringstore

import (
	"context"
	"errors"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/transition"
)

// The writes in this file return once they are durable and the mirror shows
// them, or with ErrStale if the snapshot that they were based on is out of date.

// Create stores a ring's first epoch, unless the name is taken.
func (s *Store) Create(ctx context.Context, r *ring.Ring, entry change.Entry) error {
	t := s.begin(r.Name()).unchanged(headLeaf, 0)
	h := head{Epoch: r.Epoch()}
	t.checkpoint(&h, r)
	put(t, entries(r.Name()).key(r.Epoch()), entry)
	put(t, liveKey(r.Name(), headLeaf), h)
	return t.apply(ctx)
}

// Delete removes a ring with its history.
func (s *Store) Delete(ctx context.Context, snap *Snapshot) error {
	name := snap.Ring.Name()
	t := s.begin(name).unchanged(headLeaf, snap.headAt).unchanged(lastLeaf, snap.lastAt)
	t.deleteRing()
	mark, err := t.markDeleted(ctx, snap)
	if err != nil {
		return err
	}
	if err := t.applyDeletes(ctx); err != nil {
		return err
	}
	if mark != clientv3.NoLease {
		_ = s.keepAlive(ctx, int64(mark)) // so that it counts from after the last renewal
	}
	return nil
}

// applyDeletes is apply for a transaction that is there to delete. On a full store it
// leaves out what the transaction would put.
func (t *txn) applyDeletes(ctx context.Context) error {
	deletes := slices.DeleteFunc(slices.Clone(t.ops), clientv3.Op.IsPut)
	err := t.apply(ctx)
	if !errors.Is(err, refusal.Full) {
		return err
	}
	// Deleting is a way out of a full store, which takes not even the pulse.
	revision, err := t.send(ctx, deletes...)
	if err != nil {
		return errors.Join(err, t.s.catchUp(ctx))
	}
	return t.s.mirror.await(ctx, revision)
}

// Commit stores a step, if the term lasts and no other step came first.
func (s *Store) Commit(ctx context.Context, leadership Leadership, snap *Snapshot, step *transition.Step) error {
	name := snap.Ring.Name()
	t := s.begin(name).when(leadership.holds...).unchanged(headLeaf, snap.headAt)
	for _, ended := range step.Ended {
		t.delete(opens(name).key(ended.ID), opens(name).key(ended.ID+1))
		t.deleteRaw(aborts(name).key(ended.ID), aborts(name).key(ended.ID+1))
		put(t, endings(name).key(ended.ID), ended)
	}
	h := snap.head
	if h.Head = step.Head; step.Ring != nil {
		h.Epoch = step.Ring.Epoch()
		size, _ := put(t, deltas(name).key(h.Epoch), step.Delta)
		if step.Ring.Time().Before(snap.Ring.Time()) {
			h.Run = h.Epoch
		}
		put(t, entries(name).key(h.Epoch), storedEntry{step.Entry, h.Run})
		c := &h.Checkpoint
		c.Deltas, c.Bytes = c.Deltas+1, c.Bytes+size
		// Checkpoints bound the work of reading any epoch, and are spaced so
		// that they do not outweigh the deltas by much.
		if c.Deltas >= 256 || c.Deltas >= 32 && c.Bytes >= c.Size/4 {
			t.checkpoint(&h, step.Ring)
		}
	}
	if step.Departed != nil {
		overwrite(t, liveKey(name, departLeaf), step.Departed)
	}
	overwrite(t, liveKey(name, headLeaf), h)
	return t.apply(ctx)
}

func (t *txn) checkpoint(h *head, r *ring.Ring) {
	c := &h.Checkpoint
	c.Size, _ = put(t, checkpoints(r.Name()).key(r.Epoch()), r.Snapshot())
	c.Epoch, c.Deltas, c.Bytes = r.Epoch(), 0, 0
}

// Submit stores a change, whose id must follow the snapshot's LastChange.
func (s *Store) Submit(ctx context.Context, snap *Snapshot, c transition.Change) error {
	t := s.number(snap, c.ID)
	put(t, opens(t.ring).key(c.ID), c)
	return t.apply(ctx)
}

// SubmitEnded is Submit for a change that had nothing to do.
func (s *Store) SubmitEnded(ctx context.Context, snap *Snapshot, status change.Status) error {
	t := s.number(snap, status.ID)
	put(t, endings(t.ring).key(status.ID), status)
	return t.apply(ctx)
}

func (s *Store) number(snap *Snapshot, id uint64) *txn {
	t := s.begin(snap.Ring.Name()).sameRing(snap).unchanged(lastLeaf, snap.lastAt)
	put(t, liveKey(t.ring, lastLeaf), id)
	return t
}

// Abort asks the leader to abort a change that is still open.
func (s *Store) Abort(ctx context.Context, snap *Snapshot, id uint64, by string) error {
	name := snap.Ring.Name()
	t := s.begin(name).sameRing(snap).when(present(s.prefix + opens(name).key(id)))
	put(t, aborts(name).key(id), by)
	return t.apply(ctx)
}
