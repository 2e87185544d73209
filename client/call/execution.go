package call

import (
	"context"
	"slices"
	"time"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/operation"
	"github.com/ringward/ringward/client/metrics"
	"github.com/ringward/ringward/ring"
)

// A straggler is a request that is still running when its call has its result.
// It gets a while longer, so that a replica which is slower than the majority stays
// up to date. Only so many calls wait like that, or a paused replica would tie
// up requests without limit.
const (
	stragglerTimeout = 2 * time.Second
	maxStraggling    = 256
)

// execution is one call: an operation for each of its keys, all reads or all writes.
// It gathers what they ask for into one request for each node, and hands them
// their answers.
type execution[V any] struct {
	*Quorum[V]
	ops        []*operation.Quorum[V]
	send       SendBatch[V]
	requestCtx context.Context
	answers    chan *request[V]
	// unsent are the requests that are being gathered.
	unsent map[destination]*request[V]
	// pending counts the requests that are sent, and whose answer has not been taken.
	pending int
	// The operations before firstOpen are done, and none before firstStamping has
	// yet to choose its stamp.
	firstOpen, firstStamping int
}

// destination is what the items of one request have in common.
type destination struct {
	node, addr string
	op         guard.Op
}

// request is a batch, with the origin of each of its items.
type request[V any] struct {
	batch   Batch[V]
	origins []origin[V]
}

type origin[V any] struct {
	op   *operation.Quorum[V]
	send *operation.Send[V]
}

// runUntilDone runs the operations until each has its result.
func (e *execution[V]) runUntilDone(ctx context.Context) {
	pause := newBackOff()
	retry := time.NewTimer(pause.NextBackOff())
	defer retry.Stop()
	watchCtx, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	// Most calls need no new epoch, so the watch begins with the first failure.
	var epochs <-chan *ring.Ring
	e.routeAll()
	for !e.done() {
		select {
		case answered := <-e.answers:
			failed := e.take(answered)
			if failed && epochs == nil && !e.done() {
				epochs = e.client.Watch(watchCtx)
			}
		case r, open := <-epochs:
			if open {
				e.client.Count(metrics.Retries, e.routeStale(r))
			} else {
				epochs = make(chan *ring.Ring) // never ready, and not nil, which would start another watch
			}
		case <-retry.C:
			e.client.Count(metrics.Retries, e.routeAll())
			retry.Reset(pause.NextBackOff())
		case <-ctx.Done():
			e.giveUp(ctx.Err())
		case <-e.life.Done():
			e.giveUp(client.ErrClosed)
		}
	}
}

func (e *execution[V]) done() bool {
	for e.firstOpen < len(e.ops) && e.ops[e.firstOpen].Done {
		e.firstOpen++
	}
	return e.firstOpen == len(e.ops)
}

func (e *execution[V]) allStamped() bool {
	for e.firstStamping < len(e.ops) && !e.ops[e.firstStamping].Stamping() {
		e.firstStamping++
	}
	return e.firstStamping == len(e.ops)
}

func (e *execution[V]) giveUp(cause error) {
	for _, op := range e.ops {
		if !op.Done {
			op.GiveUp(cause)
		}
	}
	clear(e.unsent)
}

// awaitStragglers waits for the requests that the results did not need, and for
// the repairs that their answers lead to.
func (e *execution[V]) awaitStragglers(cancelRequests context.CancelFunc) {
	defer cancelRequests()
	straggling := e.straggling.Add(1)
	defer e.straggling.Add(-1)
	anySucceeded := slices.ContainsFunc(e.ops, func(op *operation.Quorum[V]) bool { return op.Err == nil })
	if straggling > maxStraggling || !anySucceeded {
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

// routeAll sends what the operations need under the client's present ring, and
// returns how many items that is.
func (e *execution[V]) routeAll() (sent uint64) {
	r := e.client.Ring()
	for _, op := range e.ops[e.firstOpen:] {
		sent += e.gather(op, op.Route(r))
	}
	e.flush()
	return sent
}

// routeStale is routeAll for the operations whose route an epoch has changed.
func (e *execution[V]) routeStale(epoch *ring.Ring) (sent uint64) {
	r := e.client.Ring()
	for _, op := range e.ops[e.firstOpen:] {
		if op.Stale(epoch) {
			sent += e.gather(op, op.Route(r))
		}
	}
	e.flush()
	return sent
}

// take hands out a request's answers, and reports whether any is a failure.
func (e *execution[V]) take(answered *request[V]) (failed bool) {
	e.pending--
	for i, from := range answered.origins {
		item := &answered.batch.Items[i]
		if item.Err != nil {
			failed = true
			if e.requestCtx.Err() == nil { // else the call has dropped a request that it did not need
				countFailure(e.client, item.Err)
			}
			expectRefusedEpoch(e.client, item.Err)
		}
		from.op.NoteFloor(*from.send, item.Floor)
		e.gather(from.op, from.op.Answer(*from.send, item.Value, item.Stamp, item.Err))
	}
	// Keys with different owners get their stamps at different moments. Their writes
	// wait for each other, so that a node gets them in one request. A key whose owners
	// are away holds up the others only until the next routeAll.
	if e.allStamped() {
		e.flush()
	}
	return failed
}

// gather adds sends to the unsent requests, and returns how many they are.
func (e *execution[V]) gather(op *operation.Quorum[V], sends []operation.Send[V]) uint64 {
	for i := range sends {
		s := &sends[i]
		if s.IsRepair() {
			e.client.Count(metrics.ReadRepairs, 1)
		}
		to := destination{node: s.Node, addr: s.Addr, op: s.Op}
		r := e.unsent[to]
		if r == nil {
			r = &request[V]{batch: Batch[V]{Op: s.Op, StampsOnly: op.Stamping()}}
			e.unsent[to] = r
		}
		r.origins = append(r.origins, origin[V]{op: op, send: s})
	}
	return uint64(len(sends))
}

func (e *execution[V]) flush() {
	for _, r := range e.unsent {
		e.pending++
		go func() {
			r.batch.Items = make([]Item[V], len(r.origins))
			for i, from := range r.origins {
				r.batch.Items[i].Ticket = from.send.Ticket
				r.batch.Items[i].Value = from.send.Value
			}
			e.send.do(e.requestCtx, r.batch)
			e.answers <- r
		}()
	}
	clear(e.unsent)
}
