package coordinator

import (
	"context"
	"slices"
	"time"

	"github.com/ringward/ringward/coordinator/workqueue"
	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/transition"
)

// abortWait is how long Abort waits for the leader to carry it out.
const abortWait = 5 * time.Second

// Submit stores a change, and waits for its end for at most wait. A request that
// repeats an open change answers that one. The leader's driver does the rest.
func (c *Coordinator) Submit(ctx context.Context, name string, batch change.Batch, by transition.Asker, wait time.Duration) (change.Status, error) {
	id, err := c.submit(ctx, name, batch, by)
	if err != nil {
		return change.Status{}, err
	}
	workqueue.ReleaseHeld(ctx) // the wait may be long, and the request's body is not needed for it
	snap, err := c.localSnapshot(name)
	if err != nil {
		return change.Status{}, err
	}
	return c.awaitChange(ctx, snap, id, wait)
}

// submit waits for its turns, stores a change, and returns its id.
func (c *Coordinator) submit(ctx context.Context, name string, batch change.Batch, by transition.Asker) (id uint64, err error) {
	if err := batch.Validate(); err != nil {
		return 0, err
	}
	snap, err := c.snapshot(ctx, name)
	if err != nil {
		return 0, err
	}
	if isCostlyToAdmit(batch) {
		// Force is how an operator gets a ring unstuck, so it must not be refused for want of a turn.
		work, err := c.limiter.Enter(ctx, workqueue.Job{Large: isLarge(&snap.State, batch), NeverRefused: batch.Force})
		if err != nil {
			return 0, err
		}
		defer work.Release()
	}
	kept := c.perRing(snap)
	turn, err := kept.submissions.Enter(ctx, priorityOf(by))
	if err != nil {
		return 0, err
	}
	defer turn.Release()
	err = c.retryIfStale(ctx, name, func(snap *ringstore.Snapshot) (err error) {
		id, err = c.admitAndStore(ctx, kept, snap, batch, by)
		return err
	})
	return id, err
}

// isCostlyToAdmit holds for a forced change and one with bounds, which are placed to
// find what they would do, and for a rollback, which reads a past epoch.
func isCostlyToAdmit(batch change.Batch) bool {
	return batch.Force || batch.Within != nil || batch.Rollback != 0
}

func priorityOf(by transition.Asker) workqueue.Priority {
	switch {
	case by.Node:
		return workqueue.Node
	case by.Name == transition.Coordinator:
		return workqueue.Leader
	default:
		return workqueue.OperatorChange
	}
}

// admitAndStore has transition judge a batch, and stores what is left to do of it.
func (c *Coordinator) admitAndStore(ctx context.Context, kept *perRing, snap *ringstore.Snapshot, batch change.Batch, by transition.Asker) (id uint64, err error) {
	// A browser or a proxy may send a request again by itself.
	isSameRequest := func(open transition.Change) bool { return open.RequestID == batch.RequestID && open.By == by.Name }
	if batch.RequestID != "" {
		if i := slices.IndexFunc(snap.Open, isSameRequest); i >= 0 {
			return snap.Open[i].ID, nil
		}
	}
	batch, err = c.spellOut(ctx, snap, batch)
	if err != nil {
		return 0, err
	}
	verdict, err := runStoppable(ctx, &snap.State, func(s *transition.State) (transition.Admission, error) { return s.Admit(batch) })
	if err != nil {
		return 0, err
	}
	if verdict.UnderWay != 0 {
		return verdict.UnderWay, nil
	}
	stored := transition.Change{
		Cause:  change.Cause{ID: snap.LastChange + 1, Summary: verdict.Batch.Summary(), By: by.Name, Reason: batch.Reason, RequestID: batch.RequestID},
		Batch:  verdict.Batch,
		Asked:  time.Now().UTC(),
		ByNode: by.Node,
	}
	if verdict.Batch.Empty() {
		stored.Summary = batch.Summary() + " (already so)"
		return c.storeNoOp(ctx, kept, snap, stored)
	}
	if err := snap.CheckRole(verdict.Batch, by); err != nil {
		return 0, err
	}
	if err := snap.CheckRoom(verdict.Batch, by); err != nil {
		return 0, err
	}
	stored.Load, err = c.plannedLoad(snap, batch, by.Name)
	if err != nil {
		return 0, err
	}
	for _, superseded := range verdict.Supersedes {
		if err := c.store.Abort(ctx, snap, superseded, by.Name); err != nil {
			return 0, err
		}
	}
	return stored.ID, c.store.Submit(ctx, snap, stored)
}

// storeNoOp records a change that has nothing to do as done. If that only repeats
// the last one, it stores nothing, or a health checker would fill the history.
func (c *Coordinator) storeNoOp(ctx context.Context, kept *perRing, snap *ringstore.Snapshot, noOp transition.Change) (id uint64, err error) {
	last := kept.lastNoOp
	nothingSince := last.ID == snap.LastChange && last.Epoch == snap.Ring.Epoch()
	if nothingSince && last.Summary == noOp.Summary && last.RequestID == noOp.RequestID {
		return last.ID, nil
	}
	status := noOp.Ended(change.Done, "", snap.Ring.Epoch(), noOp.Asked)
	if err := c.store.SubmitEnded(ctx, snap, status); err != nil {
		return 0, err
	}
	kept.lastNoOp = status
	return noOp.ID, nil
}

// spellOut turns zones into their members, and a rollback into the joins, leaves and
// owners that it stands for. For a rollback, the caller has a turn for large work.
func (c *Coordinator) spellOut(ctx context.Context, snap *ringstore.Snapshot, batch change.Batch) (change.Batch, error) {
	if err := snap.CheckUID(batch.IfUID); err != nil {
		return batch, err
	}
	if batch.Rollback == 0 {
		return snap.SpellOutZones(batch)
	}
	if err := checkEpochExists(snap.Ring, batch.Rollback); err != nil {
		return batch, err
	}
	read := c.epochReader(snap.Ring, batch.Rollback)
	past, err := read(ctx)
	if err != nil {
		return batch, err
	}
	return snap.Rollback(batch, past)
}

// Abort undoes a change, until the cutover of its last wave, and waits briefly for
// the leader to do so. Aborting again is harmless.
func (c *Coordinator) Abort(ctx context.Context, name string, id uint64, by string) (change.Status, error) {
	endedOrTooLate := func(snap *ringstore.Snapshot) bool { return !isOpen(snap, id) || !snap.Abortable(id) }
	var snap *ringstore.Snapshot
	err := c.retryIfStale(ctx, name, func(current *ringstore.Snapshot) error {
		snap = current
		if endedOrTooLate(snap) {
			return nil
		}
		return c.store.Abort(ctx, snap, id, by)
	})
	if err != nil {
		return change.Status{}, err
	}
	snap, err = c.await(ctx, snap, abortWait, endedOrTooLate)
	if err != nil {
		return change.Status{}, err
	}
	status, err := c.statusOf(ctx, snap, id)
	switch {
	case err != nil:
		return status, err
	case !snap.Abortable(id):
		return status, refusal.Conflict.Errorf("change %d has reached cutover, from where it only goes forward: let it finish, then roll back", id)
	case status.State == change.Done:
		return status, refusal.Conflict.Errorf("change %d is done already: roll back to undo it", id)
	default:
		return status, nil
	}
}
