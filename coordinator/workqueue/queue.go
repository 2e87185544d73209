package workqueue

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/ringward/ringward/internal/refusal"
)

// Queue hands out a limited number of turns to work, and of bytes to hold. It
// serves the highest priority first, and within a priority the oldest request. A
// semaphore would not do: there an operator would wait behind every reader who
// came earlier.
type Queue struct {
	maxTurns int
	// One reservation alone may hold more than maxBytes, or it could never be served.
	maxBytes int64

	mu        sync.Mutex
	turns     int
	heldBytes int64
	waiting   []*Reservation // in the order in which they will be served
	refused   uint64
}

// NewQueue returns a queue that gives out this many turns at once.
func NewQueue(turns int) *Queue { return &Queue{maxTurns: turns} }

// Reservation is one caller's place in a queue, and then its turn and its bytes.
type Reservation struct {
	queue  *Queue
	rank   rank
	served chan struct{}

	// The queue's lock guards these.
	hasTurn bool
	bytes   int64
}

// rank orders the reservations that wait.
type rank struct {
	priority Priority
	// longReply marks a reply that has taken many turns. Shorter ones go before it.
	longReply bool
	arrived   time.Time
}

func (r rank) compare(other rank) int {
	switch {
	case r.priority != other.priority:
		return cmp.Compare(r.priority, other.priority)
	case r.longReply == other.longReply:
		return r.arrived.Compare(other.arrived)
	case r.longReply:
		return 1
	default:
		return -1
	}
}

// entry is what a caller asks of a queue.
type entry struct {
	rank  rank
	bytes int64
	// maxWait, unless zero, is how long the caller waits before it is refused.
	maxWait time.Duration
}

// Enter waits for a turn for as long as ctx lasts.
func (q *Queue) Enter(ctx context.Context, priority Priority) (*Reservation, error) {
	return q.enter(ctx, entry{rank: rank{priority: priority, arrived: time.Now()}})
}

func (q *Queue) enter(ctx context.Context, asked entry) (*Reservation, error) {
	if ctx.Err() != nil {
		return nil, refusal.Unavailable.Wrap(ctx.Err())
	}
	reservation := &Reservation{queue: q, rank: asked.rank, bytes: asked.bytes, served: make(chan struct{})}
	q.add(reservation)

	var timeout <-chan time.Time
	if asked.maxWait > 0 {
		timeout = time.After(asked.maxWait)
	}
	var err error
	select {
	case <-reservation.served:
		return reservation, nil
	case <-ctx.Done():
		err = refusal.Unavailable.Wrap(ctx.Err())
	case <-timeout:
		err = refusal.Busy.Errorf("this coordinator is busy with other costly requests, and this one did not get its turn within %s: try again", asked.maxWait)
	}
	if !q.remove(reservation, err) {
		return reservation, nil // it was served at the last moment, and its turn must not be lost
	}
	return nil, err
}

func (q *Queue) add(reservation *Reservation) {
	q.mu.Lock()
	defer q.mu.Unlock()
	at, _ := slices.BinarySearchFunc(q.waiting, reservation.rank, func(other *Reservation, r rank) int { return other.rank.compare(r) })
	q.waiting = slices.Insert(q.waiting, at, reservation)
	q.serve()
}

// remove takes a reservation out of the queue, and reports whether it was still waiting.
func (q *Queue) remove(reservation *Reservation, why error) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	at := slices.Index(q.waiting, reservation)
	if at < 0 {
		return false
	}
	q.waiting = slices.Delete(q.waiting, at, at+1)
	if errors.Is(why, refusal.Busy) {
		q.refused++
	}
	q.serve()
	return true
}

// enterAtOnce takes a turn even if none is free.
func (q *Queue) enterAtOnce() *Reservation {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.turns++
	return &Reservation{queue: q, hasTurn: true}
}

// serve gives turns to those at the front, for as long as they fit. Nobody
// overtakes a reservation that does not fit, or a large request could wait for ever.
func (q *Queue) serve() {
	for len(q.waiting) > 0 && q.turns < q.maxTurns && q.hasRoomFor(q.waiting[0]) {
		reservation := q.waiting[0]
		q.waiting[0] = nil
		q.waiting = q.waiting[1:]
		reservation.hasTurn = true
		q.turns++
		q.heldBytes += reservation.bytes
		close(reservation.served)
	}
}

func (q *Queue) hasRoomFor(reservation *Reservation) bool {
	return q.heldBytes == 0 || q.heldBytes+reservation.bytes <= q.maxBytes
}

// Keep ends the reservation's turn, and leaves it holding this many bytes.
func (r *Reservation) Keep(bytes int64) {
	q := r.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if r.hasTurn {
		r.hasTurn = false
		q.turns--
	}
	q.heldBytes += bytes - r.bytes
	r.bytes = bytes
	q.serve()
}

// Release gives back the turn and the bytes. Releasing again does nothing.
func (r *Reservation) Release() { r.Keep(0) }

// blocks reports whether the first in the queue waits for bytes while this
// reservation holds some, and if so, that one's priority.
func (r *Reservation) blocks() (blocked Priority, ok bool) {
	q := r.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if r.bytes == 0 || len(q.waiting) == 0 || q.hasRoomFor(q.waiting[0]) {
		return 0, false
	}
	return q.waiting[0].rank.priority, true
}

// hasWaiting reports whether a reservation of this priority, or of a higher one, is waiting.
func (q *Queue) hasWaiting(priority Priority) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.waiting) > 0 && !priority.goesBefore(q.waiting[0].rank.priority)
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
	return Usage{Working: q.turns, Waiting: len(q.waiting), HeldBytes: q.heldBytes, Refused: q.refused}
}
