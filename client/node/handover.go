package node

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/client/internal/handoff"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// ErrNotHandedOver is returned by Close if a Stateless node with a Store has had to stop
// before it had handed its ranges over. It is closed all the same.
var ErrNotHandedOver = errors.New("the handover failed, so what only this node's Store had is lost")

var (
	errAlone     = errors.New("no other member is up")
	errLeaseLost = errors.New("no coordinator has renewed the lease")
	errOutOfTime = errors.New("the time for closing is nearly up")
)

// handOver gives a stateless node's ranges to the others while it still serves them, so
// that its Store's memory goes along. If that fails, the node just stops, and its ranges
// are failed over without the memory once its lease has ended. That is an error only if
// there is a Store, and a member that could have taken its memory.
func (n *Node) handOver(ctx context.Context) error {
	var l *handoff.Lease
	n.update(func() {
		if n.core.ShouldHandOver() {
			_, l = n.core.Call()
			n.leaves++
		}
	})
	if l == nil {
		return nil
	}
	ctx, stop := leavingTimeToStop(ctx)
	defer stop()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	n.tasks.Go(func() { cancel(n.awaitNoHandover(ctx, l)) })

	leave := change.Batch{Leave: []string{n.config.ID}, Stopping: l.ID}
	err := n.drain(ctx, leave)
	wasAborted := err != nil && ctx.Err() == nil && admin.StatusOf(err) == 0
	if wasAborted {
		// Its heirs may have stopped too. This finds others, or that there are none.
		n.update(func() { n.leaves++ })
		err = n.drain(ctx, leave)
	}
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	isLast := errors.Is(err, errAlone) || admin.StatusOf(err) == http.StatusForbidden
	switch {
	case isLast:
		n.log.Info("stopping without a handover", "why", err)
	case err != nil:
		n.log.Warn("stopping without a handover; the ranges will be failed over", "error", err)
		if n.config.Store != nil {
			return fmt.Errorf("node %s: %w: %w", n.config.ID, ErrNotHandedOver, err)
		}
	}
	return nil
}

// leavingTimeToStop returns a context that ends a fifth of the time before ctx does.
// That is for the requests and callbacks to end, so that the lease can be released.
func leavingTimeToStop(ctx context.Context) (context.Context, context.CancelFunc) {
	deadline, has := ctx.Deadline()
	if !has {
		return ctx, func() {}
	}
	return context.WithTimeoutCause(ctx, time.Until(deadline)/5*4, errOutOfTime)
}

// awaitNoHandover returns why a handover under a lease cannot finish, once that is so.
func (n *Node) awaitNoHandover(ctx context.Context, l *handoff.Lease) error {
	for ctx.Err() == nil {
		n.mu.Lock()
		left := n.core.LeaseLeft(l)
		n.mu.Unlock()
		if left <= 0 {
			return errLeaseLost
		}
		leased, cancel := context.WithTimeout(ctx, left)
		err := n.await(leased, n.isAlone)
		cancel()
		if err == nil {
			return errAlone
		}
	}
	return ctx.Err()
}

// isAlone reports whether the node is a member, and no other is up. It needs the lock.
func (n *Node) isAlone() bool {
	_, member := n.self()
	isOtherUp := func(other ring.Node) bool { return other.Up && other.ID != n.config.ID }
	return member && !slices.ContainsFunc(n.core.Ring().Nodes(), isOtherUp)
}
