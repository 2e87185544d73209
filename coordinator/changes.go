package coordinator

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/ringward/ringward/coordinator/workqueue"
	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/transition"
)

// Submit stores a change and waits for its end for at most wait. A request
// that repeats an open change answers that one.
func (c *Coordinator) Submit(ctx context.Context, name string, batch change.Batch, by transition.Asker, wait time.Duration) (change.Status, error) {
	snap, id, err := c.submit(ctx, name, batch, by)
	if err != nil {
		return change.Status{}, err
	}
	workqueue.ReleaseHeld(ctx) // the wait may be long, and the request's body is no longer needed
	return c.follow(ctx, snap, id, wait)
}

// submit returns the change's id and a snapshot that knows of it.
func (c *Coordinator) submit(ctx context.Context, name string, batch change.Batch, by transition.Asker) (snap *ringstore.Snapshot, id uint64, err error) {
	if err := batch.Validate(); err != nil {
		return nil, 0, err
	}
	if snap, err = c.snapshot(ctx, name); err != nil {
		return nil, 0, err
	}
	if batch.Force || batch.Rollback != 0 {
		// Admitting the one places it, and the other reads a past epoch. Force is
		// how an operator gets a ring unstuck, so it is never refused for want of a turn.
		work, err := c.gate.Enter(ctx, workqueue.Job{Large: isLarge(&snap.State, batch), NeverRefused: batch.Force})
		if err != nil {
			return nil, 0, err
		}
		defer work.Release()
	}
	d := c.desk(snap)
	turn, err := d.turn.Enter(ctx, classOf(by))
	if err != nil {
		return nil, 0, err
	}
	defer turn.Release()
	err = c.write(ctx, name, func(snap *ringstore.Snapshot) error {
		id, err = c.admit(ctx, d, snap, batch, by)
		return err
	})
	if err == nil {
		snap, err = c.mirrored(name)
	}
	return snap, id, err
}

func classOf(by transition.Asker) workqueue.Priority {
	switch {
	case by.Node:
		return workqueue.Node
	case by.Name == transition.Coordinator:
		return workqueue.Leader
	}
	return workqueue.OperatorChange
}

func (c *Coordinator) admit(ctx context.Context, d *desk, snap *ringstore.Snapshot, batch change.Batch, by transition.Asker) (uint64, error) {
	batch, err := c.spellOut(ctx, snap, batch)
	if err != nil {
		return 0, err
	}
	admitted, err := snap.Admit(batch)
	if err != nil || admitted.UnderWay != 0 {
		return admitted.UnderWay, err
	}
	stored := transition.Change{
		Cause: change.Cause{ID: snap.LastChange + 1, Summary: admitted.Batch.Summary(), By: by.Name, Reason: batch.Reason},
		Batch: admitted.Batch, Asked: time.Now().UTC(), ByNode: by.Node,
	}
	if !admitted.Batch.Empty() {
		if err := snap.CheckRole(admitted.Batch, by); err != nil {
			return 0, err
		}
		if err := snap.CheckRoom(admitted.Batch, by); err != nil {
			return 0, err
		}
		if stored.Load, err = c.plannedLoad(snap, batch, by.Name); err != nil {
			return 0, err
		}
		return stored.ID, c.store.Submit(ctx, snap, stored)
	}
	stored.Summary = batch.Summary() + " (already so)"
	if last := d.needless; last.Summary == stored.Summary && last.ID == snap.LastChange && last.Epoch == snap.Ring.Epoch() {
		return last.ID, nil
	}
	status := stored.Ended(change.Done, "", snap.Ring.Epoch(), stored.Asked)
	if err := c.store.SubmitEnded(ctx, snap, status); err != nil {
		return 0, err
	}
	d.needless = status
	return stored.ID, nil
}

// spellOut turns a rollback into the joins, leaves and owners that it stands for.
func (c *Coordinator) spellOut(ctx context.Context, snap *ringstore.Snapshot, batch change.Batch) (change.Batch, error) {
	if batch.Rollback == 0 {
		return batch, nil
	}
	past, err := c.epoch(ctx, snap.Ring, batch.Rollback)
	if err != nil {
		return batch, err
	}
	return snap.Rollback(batch, past)
}

// Plan says what a batch would do, and stores nothing. The plan is shared, and must not be modified.
func (c *Coordinator) Plan(ctx context.Context, name string, batch change.Batch, by transition.Asker) (change.Plan, error) {
	if err := batch.Validate(); err != nil {
		return change.Plan{}, err
	}
	snap, err := c.snapshot(ctx, name)
	if err != nil {
		return change.Plan{}, err
	}
	text, _ := json.Marshal(batch) // it came as JSON
	job := workqueue.Job{Key: fmt.Sprintf("plan %p %t %x", snap, by.Node, sha256.Sum256(text)), Large: isLarge(&snap.State, batch)}
	return workqueue.Do(ctx, c.gate, job, func(ctx context.Context) (change.Plan, int64, error) {
		batch, err := c.spellOut(ctx, snap, batch)
		if err != nil {
			return change.Plan{}, 0, err
		}
		plan, err := c.plan(ctx, snap, batch)
		if err == nil {
			err = snap.CheckRole(batch, by)
		}
		wouldBeStored := plan.Refusal == "" && !plan.NothingToDo && plan.UnderWay == 0
		if full := snap.CheckRoom(batch, by); full != nil && wouldBeStored {
			plan.Refusal, plan.Notes = full.Error(), append(plan.Notes, full.Error())
		}
		return plan, int64(len(plan.Nodes)*bytesPerNode + len(plan.AtRisk)*bytesPerRange), err
	})
}

// Change returns a change, after waiting for its end for at most wait.
func (c *Coordinator) Change(ctx context.Context, name string, id uint64, wait time.Duration) (change.Status, error) {
	snap, err := c.snapshot(ctx, name)
	if err != nil {
		return change.Status{}, err
	}
	return c.follow(ctx, snap, id, wait)
}

func (c *Coordinator) follow(ctx context.Context, snap *ringstore.Snapshot, id uint64, wait time.Duration) (change.Status, error) {
	snap, err := c.await(ctx, snap, wait, func(snap *ringstore.Snapshot) bool { return openAt(snap, id) < 0 })
	if err != nil {
		return change.Status{}, err
	}
	return c.status(ctx, snap, id)
}

func openAt(snap *ringstore.Snapshot, id uint64) int {
	return slices.IndexFunc(snap.Open, func(open transition.Change) bool { return open.ID == id })
}

func (c *Coordinator) status(ctx context.Context, snap *ringstore.Snapshot, id uint64) (change.Status, error) {
	name := snap.Ring.Name()
	if i := openAt(snap, id); i >= 0 {
		return c.explain(ctx, snap)[i], nil
	}
	if id == 0 || id > snap.LastChange {
		return change.Status{}, refusal.NotFound.Errorf("ring %s has no change %d: list its changes to see the ids", name, id)
	}
	status, found, err := c.store.EndedChange(ctx, name, id)
	if err == nil && !found {
		err = refusal.Gone.Errorf("change %d of ring %s ended too long ago to be kept", id, name)
	}
	return status, err
}

// Changes returns all open changes and then at most ended others, each newest first.
func (c *Coordinator) Changes(ctx context.Context, name string, ended int) ([]change.Status, error) {
	snap, err := c.snapshot(ctx, name)
	if err != nil {
		return nil, err
	}
	list := append([]change.Status{}, c.explain(ctx, snap)...)
	slices.Reverse(list)
	return workqueue.Do(ctx, c.gate, workqueue.Job{}, func(ctx context.Context) ([]change.Status, int64, error) {
		for status, err := range c.store.EndedChanges(ctx, name, ended+1) {
			if err != nil {
				return nil, 0, err
			}
			if len(list) >= len(snap.Open)+ended {
				break
			}
			// etcd may be ahead of the snapshot, which is what other replies go by.
			if status.ID <= snap.LastChange && openAt(snap, status.ID) < 0 {
				list = append(list, status)
			}
		}
		return list, int64(len(list)) * bytesPerRecord, c.checkNotDeleted(ctx, name, snap.Ring.UID())
	})
}

// Abort undoes a change that has not reached cutover, and waits briefly for
// the leader to do so. Aborting again is harmless.
func (c *Coordinator) Abort(ctx context.Context, name string, id uint64, by string) (change.Status, error) {
	var snap *ringstore.Snapshot
	err := c.write(ctx, name, func(now *ringstore.Snapshot) error {
		if snap = now; openAt(snap, id) < 0 || !snap.Abortable(id) {
			return nil
		}
		return c.store.Abort(ctx, snap, id, by)
	})
	if err == nil {
		snap, err = c.await(ctx, snap, 5*time.Second, func(snap *ringstore.Snapshot) bool { return openAt(snap, id) < 0 || !snap.Abortable(id) })
	}
	if err != nil {
		return change.Status{}, err
	}
	status, err := c.status(ctx, snap, id)
	switch {
	case err == nil && !snap.Abortable(id):
		err = refusal.Conflict.Errorf("change %d has reached cutover, from where it only goes forward: let it finish, then roll back", id)
	case status.State == change.Done:
		err = refusal.Conflict.Errorf("change %d is done already: roll back to undo it", id)
	}
	return status, err
}
