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
	// One ticket alone may hold more than maxBytes, or it could never be served.
	maxBytes int64

	mu        sync.Mutex
	turns     int
	heldBytes int64
	waiting   []*Ticket // in the order in which they will be served
	refused   uint64
}

// NewQueue returns a queue that gives out this many turns at once.
func NewQueue(turns int) *Queue { return &Queue{maxTurns: turns} }

// Ticket is one caller's place in a queue, and then its turn and its bytes.
type Ticket struct {
	queue  *Queue
	rank   rank
	served chan struct{}

	// The queue's lock guards these.
	hasTurn bool
	bytes   int64
}

// rank orders the tickets that wait.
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
func (q *Queue) Enter(ctx context.Context, priority Priority) (*Ticket, error) {
	return q.enter(ctx, entry{rank: rank{priority: priority, arrived: time.Now()}})
}

func (q *Queue) enter(ctx context.Context, asked entry) (*Ticket, error) {
	if ctx.Err() != nil {
		return nil, refusal.Unavailable.Wrap(ctx.Err())
	}
	ticket := &Ticket{queue: q, rank: asked.rank, bytes: asked.bytes, served: make(chan struct{})}
	q.add(ticket)

	var timeout <-chan time.Time
	if asked.maxWait > 0 {
		timeout = time.After(asked.maxWait)
	}
	var err error
	select {
	case <-ticket.served:
		return ticket, nil
	case <-ctx.Done():
		err = refusal.Unavailable.Wrap(ctx.Err())
	case <-timeout:
		err = refusal.Busy.Errorf("this coordinator is busy with other costly requests, and this one did not get its turn within %s: try again", asked.maxWait)
	}
	if !q.remove(ticket, err) {
		return ticket, nil // it was served at the last moment, and its turn must not be lost
	}
	return nil, err
}

func (q *Queue) add(ticket *Ticket) {
	q.mu.Lock()
	defer q.mu.Unlock()
	at, _ := slices.BinarySearchFunc(q.waiting, ticket.rank, func(other *Ticket, r rank) int { return other.rank.compare(r) })
	q.waiting = slices.Insert(q.waiting, at, ticket)
	q.serve()
}

// remove takes a ticket out of the queue, and reports whether it was still waiting.
func (q *Queue) remove(ticket *Ticket, why error) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	at := slices.Index(q.waiting, ticket)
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
func (q *Queue) enterAtOnce() *Ticket {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.turns++
	return &Ticket{queue: q, hasTurn: true}
}

// serve gives turns to those at the front, for as long as they fit. Nobody
// overtakes a ticket that does not fit, or a large request could wait for ever.
func (q *Queue) serve() {
	for len(q.waiting) > 0 && q.turns < q.maxTurns && q.hasRoomFor(q.waiting[0]) {
		ticket := q.waiting[0]
		q.waiting[0] = nil
		q.waiting = q.waiting[1:]
		ticket.hasTurn = true
		q.turns++
		q.heldBytes += ticket.bytes
		close(ticket.served)
	}
}

func (q *Queue) hasRoomFor(ticket *Ticket) bool {
	return q.heldBytes == 0 || q.heldBytes+ticket.bytes <= q.maxBytes
}

// Keep ends the ticket's turn, and leaves it holding this many bytes.
func (t *Ticket) Keep(bytes int64) {
	q := t.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if t.hasTurn {
		t.hasTurn = false
		q.turns--
	}
	q.heldBytes += bytes - t.bytes
	t.bytes = bytes
	q.serve()
}

// Release gives back the turn and the bytes. Releasing again does nothing.
func (t *Ticket) Release() { t.Keep(0) }

// blocks reports whether the first in the queue waits for bytes while this
// ticket holds some, and if so, that one's priority.
func (t *Ticket) blocks() (blocked Priority, ok bool) {
	q := t.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if t.bytes == 0 || len(q.waiting) == 0 || q.hasRoomFor(q.waiting[0]) {
		return 0, false
	}
	return q.waiting[0].rank.priority, true
}

// hasWaiting reports whether a ticket of this priority, or of a higher one, is waiting.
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
