package node

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Every goroutine of a node changes the core through update, and waits for a
// change through await.

// update calls tell, which may tell the core something, under the lock. It then
// starts and cancels the jobs that follow, and wakes whoever is in await.
func (n *Node) update(tell func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	tell()
	start, cancel := n.core.Next()
	n.cancelLostOwnerships()
	for _, j := range start {
		ctx := n.jobContext(n.life, j)
		n.tasks.Go(func() { n.finishJob(ctx, j, n.runJob(ctx, j)) })
	}
	for _, j := range cancel {
		n.cancelJob[j]()
	}
	if at := n.core.Wake(); at != 0 {
		n.wakeTimer.Reset(at - n.now())
	}
	close(n.changed)
	n.changed = make(chan struct{})
}

// await returns once done is true. It calls done under the lock, at once and after
// each update.
func (n *Node) await(ctx context.Context, done func() bool) error {
	for {
		n.mu.Lock()
		finished := done()
		changed := n.changed
		n.mu.Unlock()
		if finished {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		case <-n.life.Done():
			return ErrClosed
		}
	}
}

// wake asks for an update. It never blocks, so the gate may call it.
func (n *Node) wake() {
	select {
	case n.wakeups <- struct{}{}:
	default:
	}
}

// feedCore runs an update for each epoch and each call of wake.
func (n *Node) feedCore() {
	epochs := n.client.Watch(n.life)
	for {
		select {
		case r, open := <-epochs:
			if !open {
				epochs = nil
				continue
			}
			n.update(func() { n.core.Offer(r) })
		case <-n.wakeups:
			n.update(func() {})
		case <-n.life.Done():
			return
		}
	}
}

// now is the core's monotonic clock.
func (n *Node) now() time.Duration { return time.Since(n.started) }

func (n *Node) leaseTTL() time.Duration { return time.Duration(n.client.Ring().Settings().LeaseTTL) }

// newBackOff spaces out calls that fail, closely enough that a lease outlasts several.
func (n *Node) newBackOff() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{
		InitialInterval:     20 * time.Millisecond,
		MaxInterval:         n.leaseTTL() / 8,
		Multiplier:          2,
		RandomizationFactor: 0.5,
	}
}

// sleep returns early if ctx ends.
func sleep(ctx context.Context, d time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, d)
	defer cancel()
	<-ctx.Done()
}
