package coordinator

import (
	"context"
	"slices"
	"time"

	"github.com/ringward/ringward/coordinator/workqueue"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/transition"
)

// How long status reads wait for a trial placement before they answer without it.
const (
	smallTrialWait = 5 * time.Second
	largeTrialWait = 200 * time.Millisecond
)

// trialPlacement places open changes only to learn which nodes that are down are
// in their way, so that a status can name them. It can take seconds, so it runs
// in the background. Its result holds while the epoch and the changes stay the same.
type trialPlacement struct {
	epoch   uint64
	changes []uint64
	// waitUntil is when status reads stop waiting for it.
	waitUntil time.Time
	cancel    context.CancelFunc
	done      chan struct{}
	holdups   transition.Holdups // set before done is closed; nil if it was cancelled
}

// holdups returns what a trial placement has found. If that is not known yet, each
// change's holdup says so.
func (c *Coordinator) holdups(ctx context.Context, kept *perRing, snap *ringstore.Snapshot) (holdups transition.Holdups, known bool) {
	changes := snap.MayBeHeldUp()
	if len(changes) == 0 {
		return nil, true
	}
	if found := c.trialOf(kept, snap, changes).await(ctx); found != nil {
		return found, true
	}
	holdups = transition.Holdups{}
	for _, id := range changes {
		holdups[id] = []change.Wait{{Why: "the coordinator is working out whether the nodes that are down are in the way"}}
	}
	return holdups, false
}

// await returns the trial's result, or nil if there is none in time.
func (t *trialPlacement) await(ctx context.Context) transition.Holdups {
	select {
	case <-t.done:
	case <-time.After(time.Until(t.waitUntil)):
	case <-ctx.Done():
	}
	// Above, a trial that ended long ago is as likely to lose to its timeout as to win.
	select {
	case <-t.done:
		return t.holdups
	default:
		return nil
	}
}

// trialOf returns the trial placement of a snapshot's changes, and starts it if there is none.
func (c *Coordinator) trialOf(kept *perRing, snap *ringstore.Snapshot, changes []uint64) *trialPlacement {
	job := workqueue.Job{Large: snap.Size(change.Batch{})*int64(len(changes)) > largeSize, NeverRefused: true}
	wait := smallTrialWait
	if job.Large {
		wait = largeTrialWait
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if last := kept.trial; last != nil {
		if last.epoch == snap.Ring.Epoch() && slices.Equal(last.changes, changes) {
			return last
		}
		last.cancel()
	}
	ctx, cancel := context.WithCancel(c.life)
	trial := &trialPlacement{epoch: snap.Ring.Epoch(), changes: changes, waitUntil: time.Now().Add(wait), cancel: cancel, done: make(chan struct{})}
	kept.trial = trial
	if c.life.Err() != nil {
		close(trial.done)
		return trial
	}
	c.tasks.Go(func() {
		defer close(trial.done)
		defer cancel()
		ctx, _ := c.limiter.Begin(ctx, workqueue.OperatorRead) // it is for all who read, operators included
		turn, err := c.limiter.Enter(ctx, job)
		if err != nil {
			return
		}
		defer turn.Release()
		// Without holdups, a trial that was stopped counts as one that has not ended.
		trial.holdups, _ = runStoppable(ctx, &snap.State, func(s *transition.State) (transition.Holdups, error) { return s.Holdups(), nil })
	})
	return trial
}
