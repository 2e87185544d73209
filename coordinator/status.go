package coordinator

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ringward/ringward/coordinator/workqueue"
	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/transition"
)

// Change returns a change, after waiting for its end for at most wait.
func (c *Coordinator) Change(ctx context.Context, name string, id uint64, wait time.Duration) (change.Status, error) {
	snap, err := c.snapshot(ctx, name)
	if err != nil {
		return change.Status{}, err
	}
	return c.awaitChange(ctx, snap, id, wait)
}

func (c *Coordinator) awaitChange(ctx context.Context, snap *ringstore.Snapshot, id uint64, wait time.Duration) (change.Status, error) {
	snap, err := c.await(ctx, snap, wait, func(snap *ringstore.Snapshot) bool { return !isOpen(snap, id) })
	if err != nil {
		return change.Status{}, err
	}
	return c.statusOf(ctx, snap, id)
}

func isOpen(snap *ringstore.Snapshot, id uint64) bool {
	_, found := snap.FindOpen(id)
	return found
}

func (c *Coordinator) statusOf(ctx context.Context, snap *ringstore.Snapshot, id uint64) (change.Status, error) {
	if at, found := snap.FindOpen(id); found {
		return snap.WithProgress([]change.Status{c.openStatus(ctx, snap, at)}, time.Now())[0], nil
	}
	name := snap.Ring.Name()
	if id == 0 || id > snap.LastChange {
		return change.Status{}, refusal.NotFound.Errorf("ring %s has no change %d: list its changes to see the ids", name, id)
	}
	status, found, err := c.store.EndedChange(ctx, name, id)
	if err == nil && !found {
		err = refusal.Gone.Errorf("change %d of ring %s ended too long ago to be kept", id, name)
	}
	return status, err
}

// Changes returns all open changes and then at most maxEnded others, each newest first.
func (c *Coordinator) Changes(ctx context.Context, name string, maxEnded int) ([]change.Status, error) {
	snap, err := c.snapshot(ctx, name)
	if err != nil {
		return nil, err
	}
	list := append([]change.Status{}, snap.WithProgress(c.openStatuses(ctx, snap), time.Now())...)
	slices.Reverse(list)
	return workqueue.Do(ctx, c.limiter, workqueue.Job{}, func(ctx context.Context) ([]change.Status, int64, error) {
		for status, err := range c.store.EndedChanges(ctx, name, maxEnded+1) {
			if err != nil {
				return nil, 0, err
			}
			if len(list) >= len(snap.Open)+maxEnded {
				break
			}
			// etcd may be ahead of the snapshot, which is what other replies go by.
			endedInSnapshot := status.ID <= snap.LastChange && !isOpen(snap, status.ID)
			if endedInSnapshot {
				list = append(list, status)
			}
		}
		return list, int64(len(list)) * bytesPerRecord, c.checkNotDeleted(ctx, name, snap.Ring.UID())
	})
}

// openStatus works out the status of one change alone, if that is cheap. Many may wait for
// a running change, so they share the statuses of all.
func (c *Coordinator) openStatus(ctx context.Context, snap *ringstore.Snapshot, at int) change.Status {
	open := &snap.Open[at]
	if transition.OnlyDescribesNodes(&open.Batch) && !snap.Runs(open.ID) {
		if status, known := snap.StatusOf(open.ID); known {
			return status
		}
	}
	return c.openStatuses(ctx, snap)[at]
}

// cachedStatuses is the statuses of a snapshot's open changes.
type cachedStatuses struct {
	snap     *ringstore.Snapshot
	statuses []change.Status
}

// openStatuses returns the statuses of a snapshot's open changes, in the same
// order. They are shared. It cannot fail, since it also answers the request that
// has just stored a change.
func (c *Coordinator) openStatuses(ctx context.Context, snap *ringstore.Snapshot) []change.Status {
	kept := c.perRing(snap)
	if cached := kept.statuses.Load(); cached != nil && cached.snap == snap {
		return cached.statuses
	}
	if len(snap.Open) == 0 {
		return nil
	}
	holdups, known := c.holdups(ctx, kept, snap)
	job := workqueue.Job{Key: fmt.Sprintf("statuses %p %t", snap, known), NeverRefused: true}
	// A request whose wait was cut short by a shutdown is still answered.
	statuses, _ := workqueue.Do(context.WithoutCancel(ctx), c.limiter, job, func(context.Context) ([]change.Status, int64, error) {
		return snap.StatusesWith(holdups), 0, nil
	})
	if known {
		kept.statuses.Store(&cachedStatuses{snap, statuses})
	}
	return statuses
}
