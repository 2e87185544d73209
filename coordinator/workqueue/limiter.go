// Package workqueue makes costly work wait its turn, so that a coordinator always
// has memory and a processor left for renewals and commits. It knows nothing of
// rings or of HTTP: its callers say whether a job is large, and how many bytes
// its result holds.
//
// A queue limits two things. A turn is the right to use a processor, and lasts
// while the work runs. Bytes are held for longer, until the reply has been sent.
//
// To rule out deadlock, a request enters the queues in this order, and holds no
// turn while it waits in one of them:
//
//  1. bodies or backups, for room to receive or to send
//  2. small or large, to do the work
//  3. encoding, for each piece of a long reply
package workqueue

import (
	"cmp"
	"context"
	"math"
	"runtime"
	"sync"
	"time"
)

// Priority says who goes first in a queue.
type Priority int

// The priorities, from the first to be served to the last.
const (
	Leader Priority = iota // the coordinator's own changes
	OperatorChange
	OperatorRead
	Node
	Reader
)

func (p Priority) goesBefore(other Priority) bool { return p < other }

const (
	// The bytes that each queue may hold, for bodies that are still arriving and
	// for replies that are still leaving.
	maxBodyBytes  = 64 << 20
	maxSmallBytes = 32 << 20
	maxLargeBytes = 64 << 20

	// bytesPerBackup is one ring's record and a page of its history.
	bytesPerBackup = 32 << 20
	maxBackups     = 2

	// smallTurns is more than two cores can run, because much small work waits for etcd.
	smallTurns = 4
	// largeTurns does not grow with the cores. One job on a ring of the largest
	// size takes about half of the memory that a coordinator may use.
	largeTurns = 1

	// longReply is more bytes than it takes to describe a ring of ten thousand nodes.
	longReply = 4 << 20
)

// Config has a usable zero value.
type Config struct {
	// MaxWait is how long a request waits for its turn before it is refused: 8 s by default.
	MaxWait time.Duration
	// MaxBlocking is how long a slow request may keep others waiting: 4 s by default.
	MaxBlocking time.Duration
}

// Limiter has all of one coordinator's queues. It is safe for concurrent use.
type Limiter struct {
	config Config

	bodies, backups   *Queue
	small, large      *Queue
	encoding          *Queue
	snapshots, events *Queue
	// The leader has queues of its own, so that it never waits for a request.
	leaderSmall, leaderLarge *Queue

	mu     sync.Mutex
	shared map[sharedKey]*sharedJob
	tasks  sync.WaitGroup
}

// New returns a limiter with nothing under way.
func New(config Config) *Limiter {
	config.MaxWait = cmp.Or(config.MaxWait, 8*time.Second)
	config.MaxBlocking = cmp.Or(config.MaxBlocking, 4*time.Second)
	return &Limiter{
		config:      config,
		bodies:      &Queue{maxTurns: math.MaxInt, maxBytes: maxBodyBytes},
		backups:     &Queue{maxTurns: math.MaxInt, maxBytes: maxBackups * bytesPerBackup},
		small:       &Queue{maxTurns: smallTurns, maxBytes: maxSmallBytes},
		large:       &Queue{maxTurns: largeTurns, maxBytes: maxLargeBytes},
		encoding:    NewQueue(max(1, runtime.GOMAXPROCS(0)/2)),
		events:      NewQueue(max(1, runtime.GOMAXPROCS(0)/2)),
		snapshots:   NewQueue(largeTurns),
		leaderSmall: NewQueue(smallTurns),
		leaderLarge: NewQueue(largeTurns),
		shared:      map[sharedKey]*sharedJob{},
	}
}

// Close waits for work that its callers have abandoned. No call may be running or follow.
func (l *Limiter) Close() { l.tasks.Wait() }

// Queues returns the queues by name, for monitoring.
func (l *Limiter) Queues() map[string]*Queue {
	return map[string]*Queue{
		"bodies":       l.bodies,
		"backups":      l.backups,
		"small":        l.small,
		"large":        l.large,
		"encoding":     l.encoding,
		"events":       l.events,
		"snapshots":    l.snapshots,
		"leader_small": l.leaderSmall,
		"leader_large": l.leaderLarge,
	}
}

// Job describes some work before it is done.
type Job struct {
	// Key, unless empty, is the same for jobs that have the same result. Do runs only one of them.
	Key string
	// Large is for work that may take more than a few dozen megabytes or milliseconds.
	Large bool
	// NeverRefused work waits for as long as it takes, and not only for Config.MaxWait.
	NeverRefused bool
}

// Enter waits for a turn, for work that is not shared and whose result is small.
// The caller must release the reservation.
func (l *Limiter) Enter(ctx context.Context, job Job) (*Reservation, error) {
	return l.enter(ctx, rankOf(ctx), job)
}

func (l *Limiter) enter(ctx context.Context, r rank, job Job) (*Reservation, error) {
	queue := l.small
	if job.Large {
		queue = l.large
	}
	if job.NeverRefused {
		return queue.enter(ctx, entry{rank: r})
	}
	return queue.enter(ctx, entry{rank: r, maxWait: l.config.MaxWait})
}

// EnterAsLeader waits for a turn for the leader's own work on a ring. That waits
// only for the leader's work of the same size on other rings. While large work
// runs, no large request starts. Calling done again does nothing.
func (l *Limiter) EnterAsLeader(ctx context.Context, job Job) (done func(), err error) {
	if !job.Large {
		turn, err := l.leaderSmall.Enter(ctx, Leader)
		if err != nil {
			return nil, err
		}
		return turn.Release, nil
	}
	turn, err := l.leaderLarge.Enter(ctx, Leader)
	if err != nil {
		return nil, err
	}
	blocksRequests := l.large.enterAtOnce()
	return func() {
		blocksRequests.Release()
		turn.Release()
	}, nil
}

// ReserveBody waits for room for a request's body. The request holds it until
// ReleaseHeld, and can give some back earlier with the reservation's Keep.
func (l *Limiter) ReserveBody(ctx context.Context, bytes int64) (*Reservation, error) {
	return l.reserve(ctx, l.bodies, bytes)
}

// ReserveBackup waits for room for what a backup holds between its turns. The
// request holds it until ReleaseHeld.
func (l *Limiter) ReserveBackup(ctx context.Context) error {
	_, err := l.reserve(ctx, l.backups, bytesPerBackup)
	return err
}

func (l *Limiter) reserve(ctx context.Context, queue *Queue, bytes int64) (*Reservation, error) {
	reservation, err := queue.enter(ctx, entry{rank: rankOf(ctx), bytes: bytes, maxWait: l.config.MaxWait})
	if err != nil {
		return nil, err
	}
	holdForRequest(ctx, reservation, reservation.Release)
	return reservation, nil
}

// EnterSnapshot waits for a turn to encode a large ring for its watchers. They
// cannot serve without it, so it waits for no other kind of work, and is never refused.
func (l *Limiter) EnterSnapshot(ctx context.Context) (*Reservation, error) {
	return l.snapshots.enter(ctx, entry{rank: rankOf(ctx)})
}

// EnterEncoding waits for a turn to encode the next piece of a reply that has
// sent so many bytes. It is never refused, since the reply has begun.
func (l *Limiter) EnterEncoding(ctx context.Context, sent int) *Reservation {
	r := rankOf(ctx)
	r.longReply = sent > longReply
	turn, _ := l.encoding.enter(context.WithoutCancel(ctx), entry{rank: r}) // only a context or a maxWait could fail it
	return turn
}
