package ringstore

import (
	"context"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/transition"
)

// The writes in this file return once they are durable and the mirror shows
// them, or with ErrStale if the snapshot that they were based on is out of date.

// Create stores a ring's first epoch, unless the name is taken.
func (s *Store) Create(ctx context.Context, r *ring.Ring, pace ring.Pace, entry change.Entry) error {
	name := r.Name()
	t := s.begin(name).when(absent(s.prefix + liveKey(name, headLeaf)))
	h := head{Epoch: r.Epoch(), Checkpoint: t.putCheckpoint(r)}
	if pace != ring.DefaultPace() {
		h.Paced.Set = &pace
	}
	put(t, entries(name).key(r.Epoch()), entry)
	put(t, liveKey(name, headLeaf), h)
	return t.apply(ctx)
}

// Commit stores a step, if the leadership lasts and no other step came first.
func (s *Store) Commit(ctx context.Context, leadership Leadership, snap *Snapshot, step *transition.Step) error {
	name := snap.Ring.Name()
	t := s.begin(name).when(leadership.stillLeading...).sameHead(snap)
	for _, ended := range step.Ended {
		t.delete(openChanges(name).key(ended.ID), openChanges(name).key(ended.ID+1))
		t.deleteRaw(aborts(name).key(ended.ID), aborts(name).key(ended.ID+1))
		put(t, endedChanges(name).key(ended.ID), ended)
	}
	h := snap.head
	h.Head = step.Head
	if step.Ring != nil {
		clockWentBack := step.Ring.Time().Before(snap.Ring.Time())
		if clockWentBack {
			h.Run = step.Ring.Epoch()
		}
		t.putEpoch(&h, step)
	}
	if step.Departed != nil {
		overwrite(t, liveKey(name, departedLeaf), step.Departed)
	}
	overwrite(t, liveKey(name, headLeaf), h)
	return t.apply(ctx)
}

// putEpoch stores a step's new epoch, and brings the head up to it.
func (t *txn) putEpoch(h *head, step *transition.Step) {
	h.Epoch = step.Ring.Epoch()
	deltaSize, _ := put(t, deltas(t.ring).key(h.Epoch), step.Delta)
	if step.Entry.Wave != 0 && step.Entry.Midway() {
		h.WaveEpochs++
	}
	put(t, entries(t.ring).key(h.Epoch), storedEntry{Entry: step.Entry, Run: h.Run, WaveEpochs: h.WaveEpochs})
	h.Checkpoint.Deltas++
	h.Checkpoint.Bytes += deltaSize
	if h.Checkpoint.nextIsDue() {
		h.Checkpoint = t.putCheckpoint(step.Ring)
	}
}

func (t *txn) putCheckpoint(r *ring.Ring) checkpointInfo {
	size, _ := put(t, checkpoints(r.Name()).key(r.Epoch()), r.Snapshot())
	return checkpointInfo{Epoch: r.Epoch(), Size: size}
}

// Submit stores a change, whose id must follow the snapshot's LastChange.
func (s *Store) Submit(ctx context.Context, snap *Snapshot, c transition.Change) error {
	t := s.beginSubmit(snap, c.ID)
	put(t, openChanges(t.ring).key(c.ID), c)
	return t.apply(ctx)
}

// SubmitEnded is Submit for a change that had nothing to do.
func (s *Store) SubmitEnded(ctx context.Context, snap *Snapshot, status change.Status) error {
	t := s.beginSubmit(snap, status.ID)
	put(t, endedChanges(t.ring).key(status.ID), status)
	return t.apply(ctx)
}

// beginSubmit starts a write that uses up a change id.
func (s *Store) beginSubmit(snap *Snapshot, id uint64) *txn {
	t := s.begin(snap.Ring.Name()).sameRing(snap).sameLastChange(snap)
	put(t, liveKey(t.ring, lastChangeLeaf), id)
	return t
}

// Abort asks the leader to abort a change that is still open.
func (s *Store) Abort(ctx context.Context, snap *Snapshot, id uint64, by string) error {
	name := snap.Ring.Name()
	t := s.begin(name).sameRing(snap).when(present(s.prefix + openChanges(name).key(id)))
	put(t, aborts(name).key(id), by)
	return t.apply(ctx)
}
