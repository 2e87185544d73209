package workqueue

import (
	"context"
	"errors"
	"sync"
	"time"
)

// ErrDropped ends a transfer that kept others waiting for longer than Config.MaxBlocking.
var ErrDropped = errors.New("the peer was dropped, since it kept other requests waiting")

// blockingChecks is how Config.MaxBlocking is measured. A request is checked this
// many times within that duration, and its time is up once it has been found
// blocking another this many times, whether or not in a row.
const blockingChecks = 40

// Request is the bytes that one caller holds, from its body to the end of its
// reply. A peer that sends or reads slowly would hold them for as long as it
// liked, so it is dropped if others wait for them.
type Request struct {
	rank       rank
	checkEvery time.Duration

	mu    sync.Mutex
	holds []hold
	timer *time.Timer // runs check while there are holds
	// interrupt is set while the request waits for its peer, and ends that wait.
	interrupt     func()
	replying      bool
	timesBlocking int
}

type hold struct {
	reservation *Reservation
	release     func()
}

type requestKey struct{}

// Begin returns a context under which a request's work has its priority, and its
// results are held until ReleaseHeld. Under any other context, work has the
// priority Reader, and nothing is held.
func (l *Limiter) Begin(ctx context.Context, priority Priority) (context.Context, *Request) {
	r := &Request{rank: rank{priority: priority, arrived: time.Now()}, checkEvery: l.config.MaxBlocking / blockingChecks}
	return context.WithValue(ctx, requestKey{}, r), r
}

func requestOf(ctx context.Context) *Request {
	r, _ := ctx.Value(requestKey{}).(*Request)
	return r
}

func rankOf(ctx context.Context) rank {
	if r := requestOf(ctx); r != nil {
		return r.rank
	}
	return rank{priority: Reader, arrived: time.Now()}
}

// holdForRequest puts off release until ReleaseHeld. Without a request, it releases at once.
func holdForRequest(ctx context.Context, reservation *Reservation, release func()) {
	r := requestOf(ctx)
	if r == nil {
		release()
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.holds = append(r.holds, hold{reservation, release})
	if r.timer == nil {
		r.timer = time.AfterFunc(r.checkEvery, r.check)
	}
}

// ReleaseHeld gives back all that the context's request holds. It must be called
// when the request ends, and before it waits for anything that may take long.
func ReleaseHeld(ctx context.Context) {
	r := requestOf(ctx)
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, held := range r.holds {
		held.release()
	}
	r.holds = nil
	if r.timer != nil {
		r.timer.Stop()
		r.timer = nil
	}
}

// Receive runs read, which takes the body from the peer. If that keeps others
// waiting for too long, it calls interrupt, which must make read fail.
func (r *Request) Receive(read func() error, interrupt func()) error {
	err := r.transfer(read, interrupt)
	// The reply starts afresh, or a sender that is dropped could not be told why.
	r.mu.Lock()
	defer r.mu.Unlock()
	r.timesBlocking = 0
	return err
}

// Send is like Receive, for a piece of the reply.
func (r *Request) Send(write func() error, interrupt func()) error {
	r.mu.Lock()
	r.replying = true
	r.mu.Unlock()
	return r.transfer(write, interrupt)
}

func (r *Request) transfer(readOrWrite func() error, interrupt func()) error {
	if r.dropped() {
		return ErrDropped
	}
	r.setInterrupt(interrupt)
	err := readOrWrite()
	r.setInterrupt(nil)
	if err != nil && r.dropped() {
		return ErrDropped
	}
	return err
}

func (r *Request) setInterrupt(interrupt func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.interrupt = interrupt
}

func (r *Request) dropped() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.timesBlocking >= blockingChecks
}

func (r *Request) check() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.timer == nil {
		return // it fired just as ReleaseHeld stopped it
	}
	r.timer.Reset(r.checkEvery)
	if r.isBlocking() {
		r.timesBlocking++
	}
	if r.timesBlocking >= blockingChecks && r.interrupt != nil {
		r.interrupt()
	}
}

// isBlocking reports whether the request is to blame for another's wait. It is
// while it waits for its own peer. A reply that is merely long may finish, unless
// a request of higher priority needs its bytes.
func (r *Request) isBlocking() bool {
	waitsForPeer := r.interrupt != nil
	for _, held := range r.holds {
		blocked, ok := held.reservation.blocks()
		if !ok {
			continue
		}
		mustGiveWay := r.replying && blocked.goesBefore(r.rank.priority)
		if waitsForPeer || mustGiveWay {
			return true
		}
	}
	return false
}
