// Package admission bounds the memory and the processors that costly work may
// take, so that some of both are always left for renewals and commits, which
// never pass through it. It knows nothing of rings or of HTTP: its callers say
// whether a job is large, and how many bytes its result holds.
//
// A request passes the queues in one order, so that none waits for what a later
// one holds: bodies or backups, then small or large work, then encoding.
package admission

import (
	"cmp"
	"context"
	"math"
	"runtime"
	"sync"
	"time"
)

// Class says who goes first.
type Class int

// The classes, from the first to be served to the last.
const (
	Leader Class = iota // the coordinator's own changes
	OperatorChange
	OperatorRead
	Node
	Reader
)

// The bytes that may be held for requests that are still arriving, and for
// replies that are still leaving.
const (
	bodyRoom  = 64 << 20
	smallRoom = 32 << 20
	largeRoom = 64 << 20
)

// backupBytes is one ring's record and a page of its history.
const backupBytes = 32 << 20

// longReply is more than a ring of ten thousand nodes takes to describe.
const longReply = 4 << 20

// smallTurns is more than two cores can run, because much small work waits for etcd.
const smallTurns = 4

// Config has a usable zero value.
type Config struct {
	// Patience is how long a request waits for its turn before it is refused: 8 s by default.
	Patience time.Duration
	// Grace is how long a slow peer may keep others waiting: 4 s by default.
	Grace time.Duration
}

// Gate is one coordinator's bound. It is safe for concurrent use.
type Gate struct {
	config Config
	// large has one turn however many cores there are: one job on a ring of the
	// largest size takes about half of the memory that a coordinator may use.
	bodies, small, large, encoding *Queue
	backups                        *Queue
	leaderSmall, leaderLarge       *Queue

	mu      sync.Mutex
	flights map[flightKey]*flight
	tasks   sync.WaitGroup
}

// New returns a gate with nothing under way.
func New(config Config) *Gate {
	config.Patience = cmp.Or(config.Patience, 8*time.Second)
	config.Grace = cmp.Or(config.Grace, 4*time.Second)
	return &Gate{
		config:      config,
		bodies:      NewQueue(math.MaxInt, bodyRoom),
		backups:     NewQueue(math.MaxInt, 2*backupBytes),
		small:       NewQueue(smallTurns, smallRoom),
		large:       NewQueue(1, largeRoom),
		encoding:    NewQueue(max(1, runtime.GOMAXPROCS(0)/2), 0),
		leaderSmall: NewQueue(smallTurns, 0),
		leaderLarge: NewQueue(1, 0),
		flights:     map[flightKey]*flight{},
	}
}

// Close waits for work that its callers have abandoned. No call may be running or follow.
func (g *Gate) Close() { g.tasks.Wait() }

// Queues returns the queues by name, for monitoring.
func (g *Gate) Queues() map[string]*Queue {
	return map[string]*Queue{
		"bodies": g.bodies, "backups": g.backups, "small": g.small, "large": g.large, "encoding": g.encoding,
		"leader_small": g.leaderSmall, "leader_large": g.leaderLarge,
	}
}

// Job describes some work before it is done.
type Job struct {
	// Key, unless empty, is the same for jobs that have the same result.
	Key string
	// Large is for work that may take more than a few dozen megabytes or milliseconds.
	Large bool
	// Patient work waits for as long as it takes, and is never refused.
	Patient bool
}

// Enter waits for a turn for work that is not shared and leaves nothing behind.
func (g *Gate) Enter(ctx context.Context, job Job) (*Ticket, error) {
	return g.enter(ctx, rankOf(ctx), job)
}

func (g *Gate) enter(ctx context.Context, r rank, job Job) (*Ticket, error) {
	queue, patience := g.small, g.config.Patience
	if job.Large {
		queue = g.large
	}
	if job.Patient {
		patience = 0
	}
	return queue.enter(ctx, r, 0, patience)
}

// Lead waits for a turn for the leader's own work on a ring. That waits only
// for its work on other rings, and if it is small, only for small work. While
// it is large, no large request starts. Calling done again does nothing.
func (g *Gate) Lead(ctx context.Context, large bool) (done func(), err error) {
	if !large {
		turn, err := g.leaderSmall.Enter(ctx, Leader)
		if err != nil {
			return nil, err
		}
		return turn.Release, nil
	}
	turn, err := g.leaderLarge.Enter(ctx, Leader)
	if err != nil {
		return nil, err
	}
	overdrawn := g.large.overdraw()
	return func() {
		overdrawn.Release()
		turn.Release()
	}, nil
}

// ReserveBody waits for room for a request's body, which the request then holds.
func (g *Gate) ReserveBody(ctx context.Context, bytes int64) (*Ticket, error) {
	return g.reserve(ctx, g.bodies, bytes)
}

// ReserveBackup waits for room for what a backup holds between its turns.
func (g *Gate) ReserveBackup(ctx context.Context) error {
	_, err := g.reserve(ctx, g.backups, backupBytes)
	return err
}

func (g *Gate) reserve(ctx context.Context, queue *Queue, bytes int64) (*Ticket, error) {
	ticket, err := queue.enter(ctx, rankOf(ctx), bytes, g.config.Patience)
	if err == nil {
		hold(ctx, ticket, ticket.Release)
	}
	return ticket, err
}

// Encode waits for a turn to encode the next piece of a reply that has sent so
// many bytes. It is never refused, since the reply has begun.
func (g *Gate) Encode(ctx context.Context, sent int) *Ticket {
	r := rankOf(ctx)
	r.long = sent > longReply
	turn, _ := g.encoding.enter(context.WithoutCancel(ctx), r, 0, 0) // only its context or its patience could fail it
	return turn
}
