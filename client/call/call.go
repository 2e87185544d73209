// Package call runs reads and writes against a ring's nodes: a Quorum on a
// shared ring, and Owner on an exclusive one. It chooses the nodes, waits for
// enough of them and redoes what a handoff refuses. It never sends anything
// itself: the application's functions do, over any protocol.
//
// Those functions return a *guard.Refusal if the request had no effect, and an
// error that wraps guard.ErrUnknown if its answer was lost; guard.Ticket.Do does
// both, and fails for an HTTP status that is no success. Any other error is the
// node's last word, and is not retried.
package call

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/operation"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
)

// Timeout bounds an operation whose context has no deadline.
const Timeout = 30 * time.Second

// ErrNoMembers means that the ring has nobody to ask.
var ErrNoMembers = operation.ErrNoMembers

// ErrTooFewOwners means that a write needs a majority of the ring's replicas, and
// its key has too few owners for that. Add nodes, or lower replicas.
var ErrTooFewOwners = lease.ErrTooFewOwners

// Owner calls send with a ticket for the key's owner on an exclusive ring, and
// again after each refusal until ctx ends, so it rides out a cutover or a
// restart. A read is also redone if its answer was lost. A write is not: the
// error then wraps guard.ErrUnknown, and only the application can tell whether
// doing it twice is harmless.
func Owner(ctx context.Context, c *client.Client, key string, op guard.Op, send func(context.Context, guard.Ticket) error) error {
	if err := checkHandoff(c.Ring(), ring.Exclusive); err != nil {
		return err
	}
	only := &ownedKey[struct{}]{key: key}
	askOwners(ctx, c, op, []*ownedKey[struct{}]{only}, func(ctx context.Context, batch Batch[struct{}]) error {
		return send(ctx, batch.Items[0].Ticket)
	})
	return only.result.Err
}

// pauseOrReach returns after the pause, or as soon as the client has the epoch.
func pauseOrReach(ctx context.Context, c *client.Client, pause time.Duration, epoch uint64) {
	ctx, cancel := context.WithTimeout(ctx, pause)
	defer cancel()
	if err := c.WaitFor(ctx, epoch); errors.Is(err, client.ErrClosed) {
		<-ctx.Done() // a closed client does not wait
	}
}

// expectRefusedEpoch tells the client of the epoch that a refusal names, in case its
// coordinator has gone silent. A node is believed only as far as the next epoch, so
// a wrong number cannot keep the client changing coordinators for good.
func expectRefusedEpoch(c *client.Client, err error) {
	if refusal, ok := errors.AsType[*guard.Refusal](err); ok {
		c.Expect(min(refusal.Epoch, c.Ring().Epoch()+1))
	}
}

func checkHandoff(r *ring.Ring, handoff ring.Handoff) error {
	if have := r.Settings().Handoff; have != handoff {
		return fmt.Errorf("ring %s has handoff %s: call.Quorum is for shared rings, and call.Owner for exclusive ones", r.Name(), have)
	}
	return nil
}

func withDefaultTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, has := ctx.Deadline(); has {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, Timeout)
}

// newBackOff spaces out attempts while the route stays. A new epoch cuts one short.
func newBackOff() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{
		InitialInterval: 10 * time.Millisecond, MaxInterval: 250 * time.Millisecond, Multiplier: 2, RandomizationFactor: 0.25,
	}
}
