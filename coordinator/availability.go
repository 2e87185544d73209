package coordinator

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringward/ringward/coordinator/workqueue"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/health"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/transition"
	"github.com/ringward/ringward/transition/availability"
)

// timeToReachEpoch is how long nodes have to acknowledge an epoch before the ranges
// that wait for them count as unavailable. Until then callers wait, and do not fail.
const timeToReachEpoch = 2 * time.Second

// Availability says how much of a ring is served in one of its states. It does not ask
// etcd. The result is shared, and must not be modified.
func (c *Coordinator) Availability(s *transition.State) health.Report {
	kept := c.perRingOf(s.Ring)
	return kept.reports.of(s, kept.arrivals.due(s.Ring, time.Now()))
}

// reportCache has the report that was last worked out for a ring.
type reportCache struct {
	// working lets one request at a time pass over the ranges. The others then find its result.
	working sync.Mutex
	last    atomic.Pointer[cachedReport]
}

type cachedReport struct {
	state  *transition.State
	due    uint64
	facts  *availability.Facts
	report health.Report
}

func (cache *reportCache) of(s *transition.State, due uint64) health.Report {
	cache.working.Lock()
	defer cache.working.Unlock()
	last := cache.last.Load()
	if last != nil && last.state == s && last.due == due {
		return last.report
	}
	next := &cachedReport{state: s, due: due, facts: availability.Gather(s, due)}
	if last != nil && last.facts.Equal(next.facts) {
		next.report = last.report
	} else {
		next.report = next.facts.Report()
	}
	cache.last.Store(next)
	return next.report
}

// forgetOthersThan keeps the cache from holding an old epoch in memory. It never waits.
func (cache *reportCache) forgetOthersThan(present *ring.Ring) {
	if last := cache.last.Load(); last != nil && last.state.Ring != present {
		cache.last.CompareAndSwap(last, nil)
	}
}

// arrivals are when this coordinator first saw a ring's recent epochs. They are on its
// monotonic clock, since an epoch's own time is whatever the leader's wall clock showed.
type arrivals struct {
	mu sync.Mutex
	// recent are the epochs that are not yet due, oldest first.
	recent []arrival
	// newest is the last epoch that was seen, and lastDue the last that has become due.
	newest, lastDue uint64
}

type arrival struct {
	epoch uint64
	at    time.Time
}

// due notes that an epoch is seen, and returns the newest one that nodes have had time to reach.
func (a *arrivals) due(r *ring.Ring, now time.Time) uint64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	if r.Epoch() > a.newest {
		at := now
		if a.newest == 0 {
			// The coordinator has only begun to follow the ring, which may have been stuck for long.
			a.lastDue = r.Epoch() - 1
			at = now.Add(-max(now.Sub(r.Time()), 0))
		}
		a.newest = r.Epoch()
		a.recent = append(a.recent, arrival{r.Epoch(), at})
	}
	for len(a.recent) > 0 && now.Sub(a.recent[0].at) >= timeToReachEpoch {
		a.lastDue = a.recent[0].epoch
		a.recent = a.recent[1:]
	}
	return a.lastDue
}

// Stoppable says whether nodes can all stop now with every key still served. While they
// cannot, it waits for at most wait. It reserves nothing.
func (c *Coordinator) Stoppable(ctx context.Context, name string, stop health.Stop, wait time.Duration) (health.Verdict, error) {
	snap, err := c.snapshot(ctx, name)
	if err != nil {
		return health.Verdict{}, err
	}
	question := &stopQuestion{stop: stop}
	askErr := question.ask(ctx, c.limiter, snap)
	if askErr != nil {
		return health.Verdict{}, askErr
	}
	_, err = c.await(ctx, snap, wait, func(snap *ringstore.Snapshot) bool {
		askErr = question.ask(ctx, c.limiter, snap)
		return askErr != nil || question.verdict.Stoppable
	})
	if err != nil {
		return health.Verdict{}, err
	}
	return question.verdict, askErr
}

// stopQuestion is a stop that is being judged, with its last verdict.
type stopQuestion struct {
	stop    health.Stop
	facts   *availability.Facts
	verdict health.Verdict
}

// ask brings the verdict up to date. It passes over the ranges only if the facts have changed.
func (q *stopQuestion) ask(ctx context.Context, limiter *workqueue.Limiter, snap *ringstore.Snapshot) error {
	facts := availability.Gather(&snap.State, snap.Ring.Epoch())
	if q.facts != nil && q.facts.Equal(facts) {
		return nil
	}
	ids, err := availability.NodesOf(&snap.State, q.stop)
	if err != nil {
		return err
	}
	// It holds little memory, and so is not large work: a rollout must not wait behind plans.
	turn, err := limiter.Enter(ctx, workqueue.Job{})
	if err != nil {
		return err
	}
	defer turn.Release()
	q.facts = facts
	q.verdict = facts.Stoppable(ids)
	return nil
}
