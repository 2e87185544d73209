package workqueue

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/ringward/ringward/internal/refusal"
)

// Work returns a result, and about how many bytes it holds.
type Work[T any] func(ctx context.Context) (result T, bytes int64, err error)

// sharedKey includes the priority. Otherwise an operator who asked for the same
// as a reader would wait in that reader's place in the queue.
type sharedKey struct {
	job      Job
	priority Priority
}

// sharedJob is one run of a job, for all who ask before it ends. This is
// singleflight with two additions: the work is cancelled when its last caller
// leaves, and its bytes are released when the last has finished with the result.
type sharedJob struct {
	key    sharedKey
	cancel context.CancelFunc
	done   chan struct{}

	// These are set before done is closed.
	reservation *Reservation // nil if the job got no turn
	result      any          // the T of Do
	err         error
	panicked    string

	// The limiter's lock guards these.
	callers int
	ended   bool
}

// Do waits for a job's turn and does its work, or shares the result of an equal
// job that is under way. So the result must not be modified. Its bytes count
// against the queue's limit until every request that has it calls ReleaseHeld.
//
// The work must not enter a queue itself, since it holds a turn.
func Do[T any](ctx context.Context, l *Limiter, job Job, work Work[T]) (T, error) {
	var none T
	shared := l.join(ctx, job, func(ctx context.Context) (any, int64, error) { return work(ctx) })
	select {
	case <-shared.done:
	case <-ctx.Done():
		l.leave(shared)
		return none, refusal.Unavailable.Wrap(ctx.Err())
	}
	if shared.panicked != "" {
		l.leave(shared)
		panic(shared.panicked) // in the caller's goroutine, where the request's handler recovers it
	}
	if shared.err != nil {
		l.leave(shared)
		return none, shared.err
	}
	holdForRequest(ctx, shared.reservation, func() { l.leave(shared) })
	return shared.result.(T), nil
}

// join adds a caller to an equal job that is under way, or else starts the job.
func (l *Limiter) join(ctx context.Context, job Job, work Work[any]) *sharedJob {
	r := rankOf(ctx)
	key := sharedKey{job, r.priority}
	l.mu.Lock()
	defer l.mu.Unlock()
	if shared, ok := l.shared[key]; ok {
		shared.callers++
		return shared
	}
	// The work must go on for the others if the caller that started it leaves.
	workCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	shared := &sharedJob{key: key, cancel: cancel, done: make(chan struct{}), callers: 1}
	if job.Key != "" {
		l.shared[key] = shared
	}
	l.tasks.Go(func() {
		bytes := l.run(workCtx, shared, r, work)
		l.end(shared, bytes)
		// A key may hold the address of something that the work refers to. No
		// other object may get that address while the key is in use.
		runtime.KeepAlive(work)
	})
	return shared
}

// run waits for a turn, does the work, and returns the bytes that its result holds.
func (l *Limiter) run(ctx context.Context, shared *sharedJob, r rank, work Work[any]) (bytes int64) {
	defer func() {
		if cause := recover(); cause != nil {
			shared.panicked = fmt.Sprintf("%v\n%s", cause, debug.Stack())
		}
	}()
	shared.reservation, shared.err = l.enter(ctx, r, shared.key.job)
	if shared.err != nil {
		return 0
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if shared.key.job.Large && OperatorChange.goesBefore(r.priority) {
		l.tasks.Go(func() { l.giveWayToOperators(ctx, stop) })
	}
	shared.result, bytes, shared.err = work(ctx)
	if shared.err != nil && errors.Is(context.Cause(ctx), errGaveWay) {
		shared.err = errGaveWay
	}
	return bytes
}

var errGaveWay = refusal.Busy.Errorf("this request took so long that it had to give way to an operator's change: try again")

// giveWayToOperators stops large work once it has kept an operator's change
// waiting for Config.MaxBlocking. Reading a long history can take minutes.
func (l *Limiter) giveWayToOperators(ctx context.Context, stop context.CancelCauseFunc) {
	ticker := time.NewTicker(l.config.MaxBlocking / blockingChecks)
	defer ticker.Stop()
	timesBlocking := 0
	for timesBlocking < blockingChecks {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		if l.large.hasWaiting(OperatorChange) {
			timesBlocking++
		}
	}
	stop(errGaveWay)
}

// end gives up the job's turn, and hands its result to the callers that are left.
func (l *Limiter) end(shared *sharedJob, bytes int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	shared.ended = true
	shared.cancel()
	l.stopSharing(shared)
	if shared.callers == 0 {
		bytes = 0
	}
	if shared.reservation != nil {
		shared.reservation.Keep(bytes)
	}
	close(shared.done)
}

// leave takes a caller off a job. After the last, it cancels the work or releases its result.
func (l *Limiter) leave(shared *sharedJob) {
	l.mu.Lock()
	defer l.mu.Unlock()
	shared.callers--
	if shared.callers > 0 {
		return
	}
	if !shared.ended {
		l.stopSharing(shared)
		shared.cancel()
	} else if shared.reservation != nil {
		shared.reservation.Release()
	}
}

// stopSharing makes the next equal job start afresh.
func (l *Limiter) stopSharing(shared *sharedJob) {
	if l.shared[shared.key] == shared {
		delete(l.shared, shared.key)
	}
}
