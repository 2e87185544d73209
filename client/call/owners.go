package call

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/cenkalti/backoff/v5"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/operation"
	"github.com/ringward/ringward/client/metrics"
	"github.com/ringward/ringward/ring"
)

// ownersCall is a call on an exclusive ring, for one key or many. Each owner's keys go on
// by themselves, so an owner that hangs holds up no other. While there is only one owner,
// it is asked on the caller's goroutine.
type ownersCall[V any] struct {
	client *client.Client
	send   SendBatch[V]
	op     guard.Op
	tasks  sync.WaitGroup
}

// ownedKey is one key of an ownersCall.
type ownedKey[V any] struct {
	key string
	// value is that of a write.
	value       V
	result      Result[V]
	down        downOwner
	lastRefusal *guard.Refusal
}

// ownerBatch has an item for each of its keys, or none if they could not be routed.
type ownerBatch[V any] struct {
	keys  []*ownedKey[V]
	items []Item[V]
}

// askOwners returns once each key has its result.
func askOwners[V any](ctx context.Context, c *client.Client, op guard.Op, keys []*ownedKey[V], send SendBatch[V]) {
	ctx, cancel := withDefaultTimeout(ctx)
	defer cancel()
	call := &ownersCall[V]{client: c, send: send, op: op}
	call.run(ctx, keys, *newBackOff())
	call.tasks.Wait()
}

func (m *Many[V]) askOwners(ctx context.Context, op guard.Op, keys []string, values []V) []Result[V] {
	if err := m.quorum.begin(ctx); err != nil {
		return slices.Repeat([]Result[V]{{Err: err}}, len(keys))
	}
	defer m.quorum.tasks.Done()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stop := context.AfterFunc(m.quorum.life, func() { cancel(client.ErrClosed) })
	defer stop()

	owned := make([]ownedKey[V], len(keys))
	all := make([]*ownedKey[V], len(keys))
	for i, key := range keys {
		owned[i].key = key
		if op == guard.Write {
			owned[i].value = values[i]
		}
		all[i] = &owned[i]
	}
	askOwners(ctx, m.quorum.client, op, all, m.send)
	results := make([]Result[V], len(keys))
	for i := range owned {
		results[i] = owned[i].result
	}
	return results
}

// run sends keys to their owners, and again for as long as that is safe.
func (c *ownersCall[V]) run(ctx context.Context, keys []*ownedKey[V], pause backoff.ExponentialBackOff) {
	for len(keys) > 0 {
		r := c.client.Ring()
		batches := c.route(r, keys)
		for _, b := range batches[1:] {
			ownPause := pause
			c.tasks.Go(func() {
				again := c.attempt(ctx, r, b, &ownPause)
				c.run(ctx, again, ownPause)
			})
		}
		keys = c.attempt(ctx, r, batches[0], &pause)
	}
}

// route returns a batch for each owner, and one for the keys that cannot be sent yet.
func (c *ownersCall[V]) route(r *ring.Ring, keys []*ownedKey[V]) (batches []*ownerBatch[V]) {
	const nobody = ""
	byOwner := map[string]*ownerBatch[V]{}
	for _, k := range keys {
		ticket, err := operation.ToOwner(r, k.key, c.op)
		if err == nil {
			err = k.down.holdBack(c.client, r, ticket.Node)
		}
		if err != nil {
			k.result = Result[V]{Err: err}
			ticket.Node = nobody
		}
		b := byOwner[ticket.Node]
		if b == nil {
			b = new(ownerBatch[V])
			byOwner[ticket.Node] = b
			batches = append(batches, b)
		}
		b.keys = append(b.keys, k)
		if err == nil {
			b.items = append(b.items, Item[V]{Ticket: ticket, Result: Result[V]{Value: k.value}})
		}
	}
	return batches
}

// attempt sends a batch that r has routed. It returns the keys that are to be sent again,
// after a pause that the next epoch cuts short.
func (c *ownersCall[V]) attempt(ctx context.Context, r *ring.Ring, b *ownerBatch[V], pause *backoff.ExponentialBackOff) (again []*ownedKey[V]) {
	if len(b.items) > 0 {
		c.send.do(ctx, Batch[V]{Op: c.op, Items: b.items})
	}
	for i, k := range b.keys {
		if len(b.items) > 0 {
			k.result = b.items[i].Result
		}
		countFailure(c.client, k.result.Err)
		k.keepLastRefusal(ctx)
		if operation.Redo(c.op, k.result.Err) {
			expectRefusedEpoch(c.client, k.result.Err)
			again = append(again, k)
		}
	}
	if len(again) == 0 {
		return nil
	}
	pauseOrReach(ctx, c.client, pause.NextBackOff(), r.Epoch()+1)
	if ctx.Err() == nil {
		c.client.Count(metrics.Retries, uint64(len(again)))
		return again
	}
	for _, k := range again {
		k.result.Err = fmt.Errorf("%w: %w", whyEnded(ctx), k.result.Err)
	}
	return nil
}

// keepLastRefusal keeps an attempt that the deadline cut short from hiding why the others failed.
func (k *ownedKey[V]) keepLastRefusal(ctx context.Context) {
	err := k.result.Err
	refusal, refused := errors.AsType[*guard.Refusal](err)
	if refused {
		k.lastRefusal = refusal
	} else if err != nil && ctx.Err() != nil && k.lastRefusal != nil {
		k.result.Err = fmt.Errorf("%w; the attempt before was %s", err, k.lastRefusal.Error())
	}
}

// whyEnded is ctx.Err, unless the caller was closed.
func whyEnded(ctx context.Context) error {
	if errors.Is(context.Cause(ctx), client.ErrClosed) {
		return client.ErrClosed
	}
	return ctx.Err()
}
