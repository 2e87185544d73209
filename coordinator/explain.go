package coordinator

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ringward/ringward/coordinator/workqueue"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/transition"
)

// How long a status read waits for a trial placement before it answers without.
const (
	smallTrialWait = 5 * time.Second
	largeTrialWait = 200 * time.Millisecond
)

// explanation is the statuses of a snapshot's open changes.
type explanation struct {
	snap     *ringstore.Snapshot
	statuses []change.Status
}

// trial is a placement of changes that is made only to learn which down nodes
// are in their way. It runs in the background, and its result holds for as long
// as the epoch and the changes stay the same.
type trial struct {
	epoch   uint64
	changes []uint64
	// until is when status reads stop waiting for it.
	until   time.Time
	cancel  context.CancelFunc
	done    chan struct{}
	holdups transition.Holdups // set before done is closed
}

// explain returns the statuses of a snapshot's open changes. They are shared.
// It is never refused, since it also answers for a change that has been stored.
func (c *Coordinator) explain(ctx context.Context, snap *ringstore.Snapshot) []change.Status {
	d := c.desk(snap)
	if last := d.explained.Load(); last != nil && last.snap == snap {
		return last.statuses
	}
	if len(snap.Open) == 0 {
		return nil
	}
	holdups, known := c.holdups(ctx, d, snap)
	job := workqueue.Job{Key: fmt.Sprintf("explain %p %t", snap, known), NeverRefused: true}
	// A request whose wait was cut short by a shutdown is still answered.
	statuses, _ := workqueue.Do(context.WithoutCancel(ctx), c.gate, job, func(context.Context) ([]change.Status, int64, error) {
		return snap.StatusesWith(holdups), 0, nil
	})
	if known {
		d.explained.Store(&explanation{snap, statuses})
	}
	return statuses
}

// holdups returns what a trial placement has found or, while it has yet to end, says so.
func (c *Coordinator) holdups(ctx context.Context, d *desk, snap *ringstore.Snapshot) (holdups transition.Holdups, known bool) {
	changes := snap.MayBeHeldUp()
	if len(changes) == 0 {
		return nil, true
	}
	t := c.trialOf(d, snap, changes)
	select {
	case <-t.done:
	case <-time.After(time.Until(t.until)):
	case <-ctx.Done():
	}
	select {
	case <-t.done:
		if t.holdups != nil {
			return t.holdups, true
		}
	default:
	}
	holdups = transition.Holdups{}
	for _, id := range changes {
		holdups[id] = []change.Wait{{Why: "the coordinator is working out whether the nodes that are down are in the way"}}
	}
	return holdups, false
}

// trialOf returns the trial for a snapshot, and starts it if there is none.
func (c *Coordinator) trialOf(d *desk, snap *ringstore.Snapshot, changes []uint64) *trial {
	large, wait := snap.Size(change.Batch{})*int64(len(changes)) > largeSize, smallTrialWait
	if large {
		wait = largeTrialWait
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if t := d.trial; t != nil && t.epoch == snap.Ring.Epoch() && slices.Equal(t.changes, changes) {
		return t
	}
	if d.trial != nil {
		d.trial.cancel()
	}
	ctx, cancel := context.WithCancel(c.life)
	t := &trial{epoch: snap.Ring.Epoch(), changes: changes, until: time.Now().Add(wait), cancel: cancel, done: make(chan struct{})}
	d.trial = t
	if c.life.Err() != nil {
		close(t.done)
		return t
	}
	c.tasks.Go(func() {
		defer close(t.done)
		defer cancel()
		ctx, _ := c.gate.Begin(ctx, workqueue.OperatorRead) // it is for all who read, operators included
		turn, err := c.gate.Enter(ctx, workqueue.Job{Large: large, NeverRefused: true})
		if err != nil {
			return
		}
		defer turn.Release()
		t.holdups = snap.Holdups()
	})
	return t
}
