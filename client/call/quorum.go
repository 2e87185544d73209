package call

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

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

// Replicas that are slower than the majority get a while longer, so that they
// stay up to date, but a paused one ties up only so many requests.
const (
	linger       = 2 * time.Second
	maxLingering = 256
)

// Quorum reads and writes a shared ring. It is safe for concurrent use.
type Quorum[V any] struct {
	client    *client.Client
	replica   Replica[V]
	writer    uint64
	serial    atomic.Uint64
	lingering atomic.Int32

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
	if err := expect(c.Ring(), ring.Shared); err != nil {
		return nil, err
	}
	q := &Quorum[V]{client: c, replica: replica, writer: rand.Uint64()}
	q.serial.Store(rand.Uint64())
	q.life, q.stop = context.WithCancel(context.Background())
	return q, nil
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
	return q.run(ctx, operation.NewRead[V](key), false)
}

// Write returns once enough replicas have the value that every later read sees
// it, and never before a majority of the ring's replicas has it: see
// ErrTooFewOwners. If the error wraps guard.ErrUnknown, the write may yet take effect.
func (q *Quorum[V]) Write(ctx context.Context, key string, value V) (guard.Stamp, error) {
	_, stamp, err := q.run(ctx, operation.NewWrite(key, value, q.writer, q.serial.Add(1)), true)
	return stamp, err
}

// flight is the requests of one operation.
type flight[V any] struct {
	*Quorum[V]
	op      *operation.Quorum[V]
	writes  bool
	ctx     context.Context
	answers chan answer[V]
	pending int
}

type answer[V any] struct {
	send  operation.Send[V]
	value V
	stamp guard.Stamp
	err   error
}

func (q *Quorum[V]) run(ctx context.Context, op *operation.Quorum[V], writes bool) (value V, stamp guard.Stamp, err error) {
	q.mu.RLock()
	if err = ctx.Err(); q.life.Err() != nil {
		err = client.ErrClosed
	} else if err == nil {
		q.tasks.Add(1)
	}
	if q.mu.RUnlock(); err != nil {
		return value, stamp, err
	}
	ctx, cancel := bounded(ctx)
	defer cancel()
	requests, abandon := context.WithCancel(context.WithoutCancel(ctx))
	f := &flight[V]{Quorum: q, op: op, writes: writes, ctx: requests, answers: make(chan answer[V])}
	f.decide(ctx)
	if err = op.Err; err == nil {
		value, stamp = op.Value, op.Stamp
	}
	go f.land(abandon)
	return value, stamp, err
}

// decide runs the operation until it has its result.
func (f *flight[V]) decide(ctx context.Context) {
	pause := pauses()
	retry := time.NewTimer(pause.NextBackOff())
	defer retry.Stop()
	watching, stop := context.WithCancel(ctx)
	defer stop()
	var epochs <-chan *ring.Ring // nil until something fails
	for f.send(f.op.Route(f.client.Ring())); !f.op.Done; {
		select {
		case a := <-f.answers:
			if f.take(a); a.err != nil && epochs == nil && !f.op.Done {
				epochs = f.client.Watch(watching)
			}
		case r, open := <-epochs:
			if !open {
				epochs = make(chan *ring.Ring)
			} else if f.op.Stale(r) {
				f.send(f.op.Route(f.client.Ring()))
			}
		case <-retry.C:
			f.send(f.op.Route(f.client.Ring()))
			retry.Reset(pause.NextBackOff())
		case <-ctx.Done():
			f.op.GiveUp(ctx.Err())
		case <-f.life.Done():
			f.op.GiveUp(client.ErrClosed)
		}
	}
}

// land waits for the requests that the result did not need.
func (f *flight[V]) land(abandon context.CancelFunc) {
	defer f.tasks.Done()
	defer abandon()
	defer f.lingering.Add(-1)
	if f.lingering.Add(1) > maxLingering || f.op.Err != nil {
		abandon()
	}
	defer time.AfterFunc(linger, abandon).Stop()
	defer context.AfterFunc(f.life, abandon)()
	for f.pending > 0 {
		f.take(<-f.answers)
	}
}

func (f *flight[V]) take(a answer[V]) {
	f.pending--
	heed(f.client, a.err)
	f.send(f.op.Answer(a.send, a.value, a.stamp, a.err))
}

func (f *flight[V]) send(sends []operation.Send[V]) {
	f.pending += len(sends)
	for _, s := range sends {
		go func() {
			a := answer[V]{send: s}
			switch {
			case s.Op == guard.Write:
				a.err = f.replica.Put(f.ctx, s.Ticket, s.Value, s.Stamp)
			case f.writes && f.replica.Stamp != nil:
				a.stamp, a.err = f.replica.Stamp(f.ctx, s.Ticket)
			default:
				a.value, a.stamp, a.err = f.replica.Get(f.ctx, s.Ticket)
			}
			f.answers <- a
		}()
	}
}
