package admission

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/ringward/ringward/internal/refusal"
)

// Work returns a result, and about how many bytes it holds.
type Work[T any] func(ctx context.Context) (result T, bytes int64, err error)

// flightKey has the class, so that an operator never waits in a reader's place.
type flightKey struct {
	job   Job
	class Class
}

// flight is one run of a job, for all who ask before it ends. Unlike one of
// singleflight, it is cancelled when its last caller leaves, and knows when the
// last has finished with its result.
type flight struct {
	key    flightKey
	cancel context.CancelFunc
	done   chan struct{}

	// These are set before done is closed.
	ticket   *Ticket
	result   any // the T of Do
	err      error
	panicked string

	// users counts the callers, and the work itself. The gate's lock guards both.
	users int
	ended bool
}

// Do waits for a job's turn and does its work, or shares that of an equal job
// which is under way. The result must not be modified. Its bytes count against
// the bound until every request that has it has ended.
//
// The work must not enter the gate again.
func Do[T any](ctx context.Context, g *Gate, job Job, work Work[T]) (result T, err error) {
	f := g.join(ctx, job, func(ctx context.Context) (any, int64, error) { return work(ctx) })
	select {
	case <-f.done:
	case <-ctx.Done():
		g.leave(f)
		return result, refusal.Unavailable.Wrap(ctx.Err())
	}
	if f.panicked != "" {
		g.leave(f)
		panic(f.panicked) // here, where the request's handler answers for it
	}
	if f.err != nil {
		g.leave(f)
		return result, f.err
	}
	hold(ctx, f.ticket, func() { g.leave(f) })
	return f.result.(T), nil
}

func (g *Gate) join(ctx context.Context, job Job, work Work[any]) *flight {
	r := rankOf(ctx)
	key := flightKey{job, r.class}
	g.mu.Lock()
	defer g.mu.Unlock()
	if f := g.flights[key]; f != nil {
		f.users++
		return f
	}
	shared, cancel := context.WithCancel(context.WithoutCancel(ctx))
	f := &flight{key: key, cancel: cancel, done: make(chan struct{}), users: 2}
	if job.Key != "" {
		g.flights[key] = f
	}
	g.tasks.Go(func() { g.run(shared, f, r, work) })
	return f
}

func (g *Gate) run(ctx context.Context, f *flight, r rank, work Work[any]) {
	var bytes int64
	defer func() {
		if cause := recover(); cause != nil {
			f.panicked = fmt.Sprintf("%v\n%s", cause, debug.Stack())
		}
		if f.ticket != nil {
			f.ticket.Keep(bytes)
		}
		g.mu.Lock()
		f.ended = true
		g.forget(f)
		g.mu.Unlock()
		g.leave(f)
		close(f.done)
	}()
	f.ticket, f.err = g.enter(ctx, r, f.key.job)
	if f.err != nil {
		return
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if f.key.job.Large && r.class > OperatorChange {
		g.tasks.Go(func() { g.giveWay(ctx, stop) })
	}
	f.result, bytes, f.err = work(ctx)
	if f.err != nil && errors.Is(context.Cause(ctx), errGaveWay) {
		f.err = errGaveWay
	}
}

var errGaveWay = refusal.Busy.Errorf("this request took so long that it had to give way to an operator's change: try again")

// giveWay stops large work once it has kept an operator's change waiting for the
// grace. Reading a long history can take minutes.
func (g *Gate) giveWay(ctx context.Context, stop context.CancelCauseFunc) {
	ticker := time.NewTicker(g.config.Grace / checksPerGrace)
	defer ticker.Stop()
	for inTheWay := 0; inTheWay < checksPerGrace; {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		if g.large.hasWaiting(OperatorChange) {
			inTheWay++
		}
	}
	stop(errGaveWay)
}

// leave cancels work that has no caller left, and frees a result that has none.
func (g *Gate) leave(f *flight) {
	g.mu.Lock()
	defer g.mu.Unlock()
	f.users--
	if f.users == 1 && !f.ended {
		g.forget(f)
		f.cancel()
	}
	if f.users == 0 {
		f.cancel()
		if f.ticket != nil {
			f.ticket.Release()
		}
	}
}

// forget makes the next equal job start afresh.
func (g *Gate) forget(f *flight) {
	if g.flights[f.key] == f {
		delete(g.flights, f.key)
	}
}
