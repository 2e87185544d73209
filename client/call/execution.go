package call

import (
	"context"
	"time"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/operation"
	"github.com/ringward/ringward/ring"
)

// A straggler is a request that is still running when its operation has its result.
// It gets a while longer, so that a replica which is slower than the majority stays
// up to date. Only so many operations wait like that, or a paused replica would tie
// up requests without limit.
const (
	stragglerTimeout = 2 * time.Second
	maxStraggling    = 256
)

type getFunc[V any] func(context.Context, guard.Ticket) (V, guard.Stamp, error)

// execution sends the requests that one operation asks for, and hands it their answers.
type execution[V any] struct {
	*Quorum[V]
	op         *operation.Quorum[V]
	get        getFunc[V]
	requestCtx context.Context
	answers    chan answer[V]
	// pending counts the requests whose answer has not been taken.
	pending int
}

type answer[V any] struct {
	send  operation.Send[V]
	value V
	stamp guard.Stamp
	err   error
}

// runUntilDone runs the operation until it has its result.
func (e *execution[V]) runUntilDone(ctx context.Context) {
	pause := newBackOff()
	retry := time.NewTimer(pause.NextBackOff())
	defer retry.Stop()
	watchCtx, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	// Most operations need no new epoch, so the watch begins with the first failure.
	var epochs <-chan *ring.Ring
	e.route()
	for !e.op.Done {
		select {
		case a := <-e.answers:
			e.take(a)
			if a.err != nil && epochs == nil && !e.op.Done {
				epochs = e.client.Watch(watchCtx)
			}
		case r, open := <-epochs:
			if !open {
				epochs = make(chan *ring.Ring) // never ready, and not nil, which would start another watch
			} else if e.op.Stale(r) {
				e.route()
			}
		case <-retry.C:
			e.route()
			retry.Reset(pause.NextBackOff())
		case <-ctx.Done():
			e.op.GiveUp(ctx.Err())
		case <-e.life.Done():
			e.op.GiveUp(client.ErrClosed)
		}
	}
}

// awaitStragglers waits for the requests that the result did not need, and for
// the repairs that their answers lead to.
func (e *execution[V]) awaitStragglers(cancelRequests context.CancelFunc) {
	defer cancelRequests()
	straggling := e.straggling.Add(1)
	defer e.straggling.Add(-1)
	if straggling > maxStraggling || e.op.Err != nil {
		cancelRequests()
	}
	timeout := time.AfterFunc(stragglerTimeout, cancelRequests)
	defer timeout.Stop()
	stop := context.AfterFunc(e.life, cancelRequests)
	defer stop()
	for e.pending > 0 {
		e.take(<-e.answers)
	}
}

// route sends what the operation needs under the client's present ring.
func (e *execution[V]) route() { e.send(e.op.Route(e.client.Ring())) }

func (e *execution[V]) take(a answer[V]) {
	e.pending--
	expectRefusedEpoch(e.client, a.err)
	e.send(e.op.Answer(a.send, a.value, a.stamp, a.err))
}

func (e *execution[V]) send(sends []operation.Send[V]) {
	e.pending += len(sends)
	for _, s := range sends {
		go func() {
			a := answer[V]{send: s}
			if s.Op == guard.Write {
				a.err = e.replica.Put(e.requestCtx, s.Ticket, s.Value, s.Stamp)
			} else {
				a.value, a.stamp, a.err = e.get(e.requestCtx, s.Ticket)
			}
			e.answers <- a
		}()
	}
}
