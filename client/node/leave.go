package node

import (
	"context"
	"fmt"

	"github.com/cenkalti/backoff/v5"

	"github.com/ringward/ringward/client/internal/rest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// Leave gives the node's ranges to the others, and returns once it is drained: it
// owns nothing, and its requests have finished. Keep serving until then, and
// call Close afterwards. A node that keeps data cannot leave this way if it is
// the last, or if fewer nodes than the ring's replicas would be up without it. If
// ctx ends first, the change goes on. If the change fails, the node is as before.
func (n *Node) Leave(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stop := context.AfterFunc(n.open, cancel)
	defer stop()

	var held ring.Spans
	n.update(func() {
		n.leaves++
		held = n.core.Spans()
	})
	if err := n.drain(ctx, change.Batch{Leave: []string{n.config.ID}}); err != nil {
		return fmt.Errorf("node %s has not left: %w", n.config.ID, err)
	}
	if n.config.Store != nil && n.client.Ring().NumNodes() > 0 {
		n.awaitDrop(ctx, held)
	}
	return nil
}

// drain returns once the node is no member, and has finished all that it did as one.
func (n *Node) drain(ctx context.Context, leave change.Batch) error {
	status, err := n.submitLeave(ctx, leave)
	select {
	case err = <-n.followLeave(status, err):
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		return err
	}
	return n.await(ctx, func() bool {
		_, member := n.self()
		return !member && n.core.Settled()
	})
}

// submitLeave keeps trying until a coordinator stores the change or refuses it.
func (n *Node) submitLeave(ctx context.Context, leave change.Batch) (change.Status, error) {
	submit := func() (change.Status, error) {
		status, err := n.admin.Submit(ctx, n.config.Ring, leave, 0)
		if rest.Final(err) {
			err = backoff.Permanent(err)
		}
		return status, err
	}
	return backoff.Retry(ctx, submit, backoff.WithBackOff(n.newBackOff()), backoff.WithMaxElapsedTime(0))
}

// followLeave sends the outcome of a leave once it has ended. It follows the change
// even after Leave has returned, since one that fails must not keep the node from
// asking to join.
func (n *Node) followLeave(status change.Status, submitErr error) <-chan error {
	outcome := make(chan error, 1)
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.open.Err() != nil { // Close may be waiting for the tasks already
		outcome <- ErrClosed
		return outcome
	}
	n.tasks.Go(func() {
		err := n.awaitChange(status, submitErr)
		if err != nil {
			n.update(func() { n.leaves-- })
		}
		outcome <- err
	})
	return outcome
}

// awaitDrop gives the node a chance to delete the data that it has handed over. It
// may do so only once the new owners have acknowledged. The data is safe with them
// either way, so that is worth a short wait and no more.
func (n *Node) awaitDrop(ctx context.Context, held ring.Spans) {
	short, cancel := context.WithTimeout(ctx, n.leaseTTL())
	defer cancel()
	_ = n.await(short, func() bool { return n.core.Dropped(held) })
	_ = n.await(ctx, func() bool { return !n.core.Dropping() })
}
