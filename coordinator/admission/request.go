package admission

import (
	"context"
	"errors"
	"sync"
	"time"
)

// ErrDropped ends a transfer that kept others waiting for longer than Config.Grace.
var ErrDropped = errors.New("the peer was dropped, since it kept other requests waiting")

// checksPerGrace is how often within the grace a request that holds bytes is looked at.
const checksPerGrace = 40

// Request is one caller's passage through the gate, from its body to the last
// byte of its reply.
type Request struct {
	rank  rank
	grace time.Duration

	mu    sync.Mutex
	holds []held
	timer *time.Timer // runs while there are holds
	// interrupt is set while the request waits for its peer.
	interrupt func()
	replying  bool
	// inTheWay counts the checks at which the request kept another waiting.
	inTheWay int
}

type held struct {
	ticket  *Ticket
	release func()
}

type requestKey struct{}

// Begin returns a context under which a request's work has its class, and its
// results are held until LetGo. Under any other context, work has the class
// Reader, and nothing is held.
func (g *Gate) Begin(ctx context.Context, class Class) (context.Context, *Request) {
	r := &Request{rank: rank{class: class, arrived: time.Now()}, grace: g.config.Grace}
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
	return rank{class: Reader, arrived: time.Now()}
}

func hold(ctx context.Context, ticket *Ticket, release func()) {
	r := requestOf(ctx)
	if r == nil {
		release()
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.holds = append(r.holds, held{ticket, release})
	if r.timer == nil {
		r.timer = time.AfterFunc(r.grace/checksPerGrace, r.check)
	}
}

// LetGo gives back all that the context's request holds. It must be called when
// the request ends, and before it waits for anything that may take long.
func LetGo(ctx context.Context) {
	r := requestOf(ctx)
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, h := range r.holds {
		h.release()
	}
	r.holds = nil
	if r.timer != nil {
		r.timer.Stop()
		r.timer = nil
	}
}

// Receive reads from the peer. If that keeps others waiting for too long, it calls interrupt.
func (r *Request) Receive(read func() error, interrupt func()) error {
	err := r.transfer(read, interrupt, false)
	// The reply starts afresh, or a sender that is dropped could not be told why.
	r.mu.Lock()
	defer r.mu.Unlock()
	r.inTheWay = 0
	return err
}

// Send is Receive for a piece of the reply.
func (r *Request) Send(write func() error, interrupt func()) error {
	return r.transfer(write, interrupt, true)
}

func (r *Request) transfer(do func() error, interrupt func(), reply bool) error {
	if r.Dropped() {
		return ErrDropped
	}
	r.mu.Lock()
	r.interrupt, r.replying = interrupt, reply
	r.mu.Unlock()
	err := do()
	r.mu.Lock()
	r.interrupt = nil
	r.mu.Unlock()
	if err != nil && r.Dropped() {
		return ErrDropped
	}
	return err
}

// Dropped reports whether the request has used up its grace.
func (r *Request) Dropped() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.inTheWay >= checksPerGrace
}

func (r *Request) check() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.timer == nil {
		return
	}
	r.timer.Reset(r.grace / checksPerGrace)
	if r.keepsAnotherWaiting() {
		r.inTheWay++
	}
	if r.inTheWay >= checksPerGrace && r.interrupt != nil {
		r.interrupt()
	}
}

// keepsAnotherWaiting blames a request for its peer's slowness. A reply that is
// only long is let finish, unless a higher class needs its bytes.
func (r *Request) keepsAnotherWaiting() bool {
	waitsForPeer := r.interrupt != nil
	for _, h := range r.holds {
		class, anyone := h.ticket.blocks()
		if anyone && (waitsForPeer || r.replying && class < r.rank.class) {
			return true
		}
	}
	return false
}
