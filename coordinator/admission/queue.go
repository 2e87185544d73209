package admission

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ringward/ringward/internal/refusal"
)

// Queue hands out a limited number of turns to work, and of bytes to hold. It
// serves the highest class first, and within a class the oldest request. A
// semaphore would not do: there an operator would wait behind every reader who
// came earlier.
type Queue struct {
	turns int
	room  int64

	mu      sync.Mutex
	working int
	held    int64
	waiting []*Ticket // in the order in which they will be served
	refused uint64
}

// NewQueue returns a queue that lets this many work at once, while those that
// it has let in hold no more than room bytes. One that needs more than that is
// let in when nothing else is held.
func NewQueue(turns int, room int64) *Queue { return &Queue{turns: turns, room: room} }

// Ticket is one caller's place in a queue, and then its turn and its bytes.
type Ticket struct {
	queue    *Queue
	rank     rank
	admitted chan struct{}

	// The queue's lock guards these.
	working bool
	bytes   int64
}

// rank orders the tickets that wait.
type rank struct {
	class Class
	// long marks a reply that has taken many turns, which lets shorter ones pass.
	long    bool
	arrived time.Time
}

func (r rank) compare(other rank) int {
	switch {
	case r.class != other.class:
		return cmp.Compare(r.class, other.class)
	case r.long == other.long:
		return r.arrived.Compare(other.arrived)
	case r.long:
		return 1
	}
	return -1
}

// Enter waits for a turn for as long as ctx lasts.
func (q *Queue) Enter(ctx context.Context, class Class) (*Ticket, error) {
	return q.enter(ctx, rank{class: class, arrived: time.Now()}, 0, 0)
}

// enter waits for a turn and for bytes. With a patience, it is refused after that long.
func (q *Queue) enter(ctx context.Context, r rank, bytes int64, patience time.Duration) (*Ticket, error) {
	if ctx.Err() != nil {
		return nil, refusal.Unavailable.Wrap(ctx.Err())
	}
	t := &Ticket{queue: q, rank: r, bytes: bytes, admitted: make(chan struct{})}
	q.mu.Lock()
	at, _ := slices.BinarySearchFunc(q.waiting, r, func(other *Ticket, r rank) int { return other.rank.compare(r) })
	q.waiting = slices.Insert(q.waiting, at, t)
	q.admit()
	q.mu.Unlock()

	var expired <-chan time.Time
	if patience > 0 {
		expired = time.After(patience)
	}
	select {
	case <-t.admitted:
		return t, nil
	case <-ctx.Done():
		if q.leave(t, false) {
			return nil, refusal.Unavailable.Wrap(ctx.Err())
		}
	case <-expired:
		if q.leave(t, true) {
			return nil, refusal.Busy.Errorf("this coordinator is busy with other costly requests, and this one did not get its turn within %s: try again", patience)
		}
	}
	return t, nil
}

// leave takes a ticket out of the queue, and reports false if it has just been admitted.
func (q *Queue) leave(t *Ticket, refused bool) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	at := slices.Index(q.waiting, t)
	if at < 0 {
		return false
	}
	q.waiting = slices.Delete(q.waiting, at, at+1)
	if refused {
		q.refused++
	}
	q.admit()
	return true
}

// overdraw takes a turn at once, even if none is free.
func (q *Queue) overdraw() *Ticket {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.working++
	return &Ticket{queue: q, working: true}
}

// admit lets in those at the front that fit. Nobody overtakes one that does
// not, or a large request could wait for ever.
func (q *Queue) admit() {
	for len(q.waiting) > 0 && q.working < q.turns && q.hasRoomFor(q.waiting[0]) {
		t := q.waiting[0]
		q.waiting[0], q.waiting = nil, q.waiting[1:]
		t.working = true
		q.working++
		q.held += t.bytes
		close(t.admitted)
	}
}

func (q *Queue) hasRoomFor(t *Ticket) bool { return q.held == 0 || q.held+t.bytes <= q.room }

// Keep ends the ticket's turn, and leaves it holding this many bytes.
func (t *Ticket) Keep(bytes int64) {
	q := t.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if t.working {
		t.working = false
		q.working--
	}
	q.held += bytes - t.bytes
	t.bytes = bytes
	q.admit()
}

// Release gives back the turn and the bytes. Releasing again does nothing.
func (t *Ticket) Release() { t.Keep(0) }

// blocks returns the class of the first who waits for bytes such as the ticket's.
func (t *Ticket) blocks() (class Class, anyone bool) {
	q := t.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if t.bytes == 0 || len(q.waiting) == 0 || q.hasRoomFor(q.waiting[0]) {
		return 0, false
	}
	return q.waiting[0].rank.class, true
}

// hasWaiting reports whether one of this class, or of a higher one, is waiting.
func (q *Queue) hasWaiting(class Class) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.waiting) > 0 && q.waiting[0].rank.class <= class
}

// Usage is what a queue is doing.
type Usage struct {
	Working, Waiting int
	HeldBytes        int64
	// Refused counts those that did not get their turn in time.
	Refused uint64
}

// Usage returns what the queue is doing.
func (q *Queue) Usage() Usage {
	q.mu.Lock()
	defer q.mu.Unlock()
	return Usage{Working: q.working, Waiting: len(q.waiting), HeldBytes: q.held, Refused: q.refused}
}
