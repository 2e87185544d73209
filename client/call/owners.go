package call

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/cenkalti/backoff/v5"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/operation"
	"github.com/ringward/ringward/client/metrics"
)

// ownersCall is a call for many keys on an exclusive ring. Each owner's keys go on
// by themselves, so an owner that hangs holds up no other.
type ownersCall[V any] struct {
	client *client.Client
	send   SendBatch[V]
	op     guard.Op
	keys   []string
	// values is nil in a read.
	values  []V
	results []Result[V]
	down    []downOwner
	tasks   sync.WaitGroup
}

// ownerBatch is a batch, with the place of each of its items among the call's keys.
type ownerBatch[V any] struct {
	Batch[V]
	indexes []int
}

func (m *Many[V]) askOwners(ctx context.Context, op guard.Op, keys []string, values []V) []Result[V] {
	if err := m.quorum.begin(ctx); err != nil {
		return slices.Repeat([]Result[V]{{Err: err}}, len(keys))
	}
	defer m.quorum.tasks.Done()
	ctx, cancelTimeout := withDefaultTimeout(ctx)
	defer cancelTimeout()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stop := context.AfterFunc(m.quorum.life, func() { cancel(client.ErrClosed) })
	defer stop()

	c := &ownersCall[V]{client: m.quorum.client, send: m.send, op: op, keys: keys, values: values, results: make([]Result[V], len(keys))}
	c.down = make([]downOwner, len(keys))
	all := make([]int, len(keys))
	for i := range all {
		all[i] = i
	}
	c.route(ctx, all, *newBackOff())
	c.tasks.Wait()
	return c.results
}

// route sends the keys at some indexes to their owners.
func (c *ownersCall[V]) route(ctx context.Context, indexes []int, pause backoff.ExponentialBackOff) {
	r := c.client.Ring()
	batches := map[string]*ownerBatch[V]{}
	var unrouted []int
	for _, i := range indexes {
		ticket, err := operation.ToOwner(r, c.keys[i], c.op)
		if err == nil {
			err = c.down[i].holdBack(c.client, r, ticket.Node)
		}
		if err != nil {
			c.results[i].Err = err
			unrouted = append(unrouted, i)
			continue
		}
		b := batches[ticket.Node]
		if b == nil {
			b = &ownerBatch[V]{Batch: Batch[V]{Op: c.op}}
			batches[ticket.Node] = b
		}
		item := Item[V]{Ticket: ticket}
		if c.op == guard.Write {
			item.Value = c.values[i]
		}
		b.Items = append(b.Items, item)
		b.indexes = append(b.indexes, i)
	}
	for _, b := range batches {
		c.tasks.Go(func() {
			c.send.do(ctx, b.Batch)
			for j, i := range b.indexes {
				c.results[i] = b.Items[j].Result
			}
			c.redo(ctx, b.indexes, pause, r.Epoch()+1)
		})
	}
	if len(unrouted) > 0 {
		c.tasks.Go(func() { c.redo(ctx, unrouted, pause, r.Epoch()+1) })
	}
}

// redo routes again those of the keys that may be sent again, after a pause that
// nextEpoch cuts short.
func (c *ownersCall[V]) redo(ctx context.Context, indexes []int, pause backoff.ExponentialBackOff, nextEpoch uint64) {
	indexes = slices.DeleteFunc(indexes, func(i int) bool {
		err := c.results[i].Err
		countFailure(c.client, err)
		return err == nil || !operation.Redo(c.op, err)
	})
	if len(indexes) == 0 {
		return
	}
	for _, i := range indexes {
		expectRefusedEpoch(c.client, c.results[i].Err)
	}
	pauseOrReach(ctx, c.client, pause.NextBackOff(), nextEpoch)
	if ctx.Err() == nil {
		c.client.Count(metrics.Retries, uint64(len(indexes)))
		c.route(ctx, indexes, pause)
		return
	}
	for _, i := range indexes {
		c.results[i].Err = fmt.Errorf("%w: %w", context.Cause(ctx), c.results[i].Err)
	}
}
