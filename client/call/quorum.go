package call

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/operation"
	"github.com/ringward/ringward/ring"
)

// Replica says how to ask one node. V is what is stored under a key; to delete,
// write a V that says so. The functions are called concurrently, must return
// once ctx ends, and may still be running after Read or Write has returned, so
// a V must not be modified once it has been written or read.
type Replica[V any] struct {
	// Get returns what the node has, or the zero stamp if it has nothing.
	Get func(ctx context.Context, ticket guard.Ticket) (V, guard.Stamp, error)
	// Put returns once the node has, durably, this value or one with a higher stamp.
	Put func(ctx context.Context, ticket guard.Ticket, value V, stamp guard.Stamp) error
	// Stamp, if set, spares a write the values that Get would fetch.
	Stamp func(ctx context.Context, ticket guard.Ticket) (guard.Stamp, error)
}

// Quorum reads and writes a shared ring. It is safe for concurrent use.
type Quorum[V any] struct {
	client  *client.Client
	replica Replica[V]
	// writer and serial make each write's stamp unlike any other.
	writer uint64
	serial atomic.Uint64
	// straggling counts the operations that are in awaitStragglers.
	straggling atomic.Int32

	mu    sync.RWMutex // orders Close and new operations
	life  context.Context
	stop  context.CancelFunc
	tasks sync.WaitGroup
}

// NewQuorum returns a Quorum with a writer id of its own.
func NewQuorum[V any](c *client.Client, replica Replica[V]) (*Quorum[V], error) {
	if replica.Get == nil || replica.Put == nil {
		return nil, errors.New("a Replica needs Get and Put")
	}
	if err := checkHandoff(c.Ring(), ring.Shared); err != nil {
		return nil, err
	}
	return newQuorum(c, replica), nil
}

func newQuorum[V any](c *client.Client, replica Replica[V]) *Quorum[V] {
	q := &Quorum[V]{client: c, replica: replica, writer: rand.Uint64()}
	q.serial.Store(rand.Uint64())
	q.life, q.stop = context.WithCancel(context.Background())
	return q
}

// Close cancels all requests and waits for them. It leaves the client open.
func (q *Quorum[V]) Close() error {
	q.mu.Lock()
	q.stop()
	q.mu.Unlock()
	q.tasks.Wait()
	return nil
}

// Read returns the newest value that a majority has, which is no older than any
// write acknowledged before the call. The stamp is zero if the key was never
// written. Replicas that answer with less are repaired in the background.
func (q *Quorum[V]) Read(ctx context.Context, key string) (V, guard.Stamp, error) {
	return q.runOne(ctx, operation.NewRead[V](key))
}

// Write returns once enough replicas have the value that every later read sees
// it, and never before a majority of the ring's replicas has it: see
// ErrTooFewOwners. If the error wraps guard.ErrUnknown, the write may yet take effect.
func (q *Quorum[V]) Write(ctx context.Context, key string, value V) (guard.Stamp, error) {
	_, stamp, err := q.runOne(ctx, q.newWrite(key, value))
	return stamp, err
}

func (q *Quorum[V]) newWrite(key string, value V) *operation.Quorum[V] {
	return operation.NewWrite(key, value, q.writer, q.serial.Add(1))
}

// begin counts an operation in tasks, unless ctx has ended or the Quorum is closed.
func (q *Quorum[V]) begin(ctx context.Context) error {
	q.mu.RLock()
	defer q.mu.RUnlock()
	if q.life.Err() != nil {
		return client.ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	q.tasks.Add(1)
	return nil
}

// runOne carries out one operation with the Replica's functions.
func (q *Quorum[V]) runOne(ctx context.Context, op *operation.Quorum[V]) (V, guard.Stamp, error) {
	result := q.run(ctx, []*operation.Quorum[V]{op}, q.sendOne)[0]
	return result.Value, result.Stamp, result.Err
}

// sendOne is the SendBatch of a single operation, whose batches have one item each.
func (q *Quorum[V]) sendOne(ctx context.Context, batch Batch[V]) (err error) {
	item := &batch.Items[0]
	switch {
	case batch.Op == guard.Write:
		err = q.replica.Put(ctx, item.Ticket, item.Value, item.Ticket.Stamp)
	case batch.StampsOnly && q.replica.Stamp != nil:
		item.Stamp, err = q.replica.Stamp(ctx, item.Ticket)
	default:
		item.Value, item.Stamp, err = q.replica.Get(ctx, item.Ticket)
	}
	return err
}

// run carries operations out, and returns a result for each.
func (q *Quorum[V]) run(ctx context.Context, ops []*operation.Quorum[V], send SendBatch[V]) []Result[V] {
	if err := q.begin(ctx); err != nil {
		return slices.Repeat([]Result[V]{{Err: err}}, len(ops))
	}
	ctx, cancel := withDefaultTimeout(ctx)
	defer cancel()
	// The requests may outlast this call.
	requestCtx, cancelRequests := context.WithCancel(context.WithoutCancel(ctx))
	e := &execution[V]{
		Quorum: q, ops: ops, send: send, requestCtx: requestCtx,
		answers: make(chan *request[V]), unsent: map[destination]*request[V]{},
	}
	e.runUntilDone(ctx)
	results := make([]Result[V], len(ops))
	for i, op := range ops {
		if op.Err != nil {
			results[i].Err = op.Err
		} else {
			results[i] = Result[V]{Value: op.Value, Stamp: op.Stamp}
		}
	}
	go func() {
		defer q.tasks.Done()
		e.awaitStragglers(cancelRequests)
	}()
	return results
}
