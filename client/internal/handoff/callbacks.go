package handoff

import (
	"slices"
	"sync"
	"time"
)

// Acquire and Release get one call for all that the node gains or loses at once. If such
// an Acquire fails, narrow.go finds the partitions that are at fault.
//
// With CallPerPartition, each partition gets a call to itself, so that one which
// hangs holds up no other either. A goroutine for each would be costly, and so would
// 16,384 calls that each take a round trip to a database. So the work spreads out only
// as far as it has to:
//
//  1. One job makes the calls, one after another. With quick callbacks that is all.
//  2. After each callbackTick the core takes back the calls that have not begun, and
//     shares them among twice as many new jobs. The old jobs end with their running call.
//  3. Once that would be the most jobs allowed, each makes one call for its whole share.

const callbackTick = 20 * time.Millisecond

// The most jobs that are started at once. Release has fewer, since a move waits for
// all of its calls anyway, and each may scan all that the application holds.
const (
	maxAcquireJobs = 256
	maxReleaseJobs = 16
)

// callbackQueue is the calls of one Acquire or Release job. The driver's goroutine
// works through it without the core's lock.
type callbackQueue struct {
	mu sync.Mutex
	// running is what the present call is for, and waiting what each further one is for.
	running   []Ownership
	waiting   [][]Ownership
	succeeded []Ownership
	failed    []failedCallback
	// mayGoOn keeps a process that wakes from a pause from acquiring under a lease that has run out.
	mayGoOn func() bool

	// The rest is the core's alone.
	startedAt time.Duration
	// batch says that the job begins with a call for several partitions.
	batch bool
	// ended says that the driver has finished the job, whose results are yet to be collected.
	ended bool
	// overdue says that the call has run for longer than the stall limit.
	overdue bool
	// interrupted says that the call was cancelled for taking too long. See interruptsAt.
	interrupted bool
}

type failedCallback struct {
	owned []Ownership
	err   error
}

// Callback returns what to call Acquire or Release for, or nil once the job is done.
// Like CallbackReturned, which must follow, it is for the goroutine that runs the job.
func (j *Job) Callback() []Ownership {
	q := j.callbacks
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.running
}

// CallbackReturned takes the result of the call that Callback asked for.
func (j *Job) CallbackReturned(err error) {
	q := j.callbacks
	q.mu.Lock()
	defer q.mu.Unlock()
	if err == nil {
		q.succeeded = append(q.succeeded, q.running...)
	} else {
		q.failed = append(q.failed, failedCallback{owned: q.running, err: err})
	}
	q.running = nil
	if len(q.waiting) > 0 && q.mayGoOn() {
		q.running, q.waiting = q.waiting[0], q.waiting[1:]
	}
}

// cutDownToRunningCall returns a job's results so far, and the calls that it will not make.
func (j *Job) cutDownToRunningCall() (succeeded []Ownership, failed []failedCallback, notBegun []Ownership) {
	q := j.callbacks
	q.mu.Lock()
	defer q.mu.Unlock()
	succeeded, failed, notBegun = q.succeeded, q.failed, slices.Concat(q.waiting...)
	q.succeeded, q.failed, q.waiting = nil, nil, nil
	if len(q.running) != len(j.Owned) {
		// The copy keeps a call that hangs from holding on to the whole list.
		q.running = slices.Clone(q.running)
		j.Owned = q.running
		j.Spans = spansOf(q.running)
	}
	return succeeded, failed, notBegun
}

type callbackState struct {
	callsPerPartition bool
	// collectAt is when to look at the callbacks' jobs again, or zero.
	collectAt time.Duration
	// acquireDoublings and releaseDoublings count how often the present work has spread out.
	acquireDoublings, releaseDoublings int
	// quickestAcquire is the least time that one partition has lately taken, or zero.
	quickestAcquire time.Duration
}

// jobsAfter returns how many jobs to start after that many doublings.
func jobsAfter(doublings, limit int) int { return min(1<<min(doublings, 16), limit) }

// startCallbacks shares partitions among at most that many jobs.
func (c *Core) startCallbacks(kind Kind, partitions []Ownership, jobs int, inBatches bool) {
	if len(partitions) == 0 {
		return
	}
	each := (len(partitions) + jobs - 1) / jobs
	for share := range slices.Chunk(partitions, each) {
		if inBatches {
			c.startCalls(kind, [][]Ownership{share})
		} else {
			c.startCalls(kind, slices.Collect(slices.Chunk(share, 1)))
		}
	}
}

// startCalls starts a job that makes some calls, one after another.
func (c *Core) startCalls(kind Kind, calls [][]Ownership) {
	l := c.lease
	q := &callbackQueue{running: calls[0], waiting: calls[1:], startedAt: c.now, batch: len(calls[0]) > 1}
	q.mayGoOn = func() bool { return kind == Release || l.inForce(c.Gate.clock()) }
	all := slices.Concat(calls...)
	slices.SortFunc(all, byFirst)
	c.start(&Job{Kind: kind, Spans: spansOf(all), Owned: all, lease: l, callbacks: q})
	c.collectSoon()
}

// callbacksEnded leaves a job's results for collectCallbacks. Each collection builds
// the gate's view again, which is too costly to do for each of hundreds of jobs.
func (c *Core) callbacksEnded(j *Job) {
	j.callbacks.ended = true
	if !slices.ContainsFunc(c.jobs, (*Job).runsCallback) {
		c.collectAt = c.now
	}
	c.collectSoon()
}

func (j *Job) runsCallback() bool { return j.callbacks != nil && !j.callbacks.ended }

func (c *Core) collectSoon() {
	if c.collectAt == 0 {
		c.collectAt = c.now + callbackTick
	}
}

// collectCallbacks takes the results of the calls that have returned, and takes back
// those that have not begun. It also does so before the duties change, so that only
// the calls for what is lost get cancelled.
func (c *Core) collectCallbacks() {
	due := c.collectAt != 0 && c.collectAt <= c.now
	if !due && !c.viewOutdated {
		return
	}
	c.collectAt = 0
	c.mayStartJobs = true
	var results acquireResults
	var acquireIsBehind, releaseIsBehind bool
	for _, j := range c.jobs {
		if j.callbacks == nil {
			continue
		}
		succeeded, failed, notBegun := j.cutDownToRunningCall()
		if j.Kind == Release {
			c.toRelease = append(c.toRelease, notBegun...)
			releaseIsBehind = releaseIsBehind || len(notBegun) > 0
			continue
		}
		c.addAcquireResults(&results, j, succeeded, failed)
		acquireIsBehind = acquireIsBehind || len(notBegun) > 0
	}
	c.jobs = slices.DeleteFunc(c.jobs, func(j *Job) bool { return j.callbacks != nil && j.callbacks.ended })
	c.takeAcquireResults(results)

	if acquireIsBehind {
		c.acquireDoublings++
	} else if !c.hasRetriesDue() {
		c.acquireDoublings = 0
	}
	if releaseIsBehind {
		c.releaseDoublings++
	} else {
		c.releaseDoublings = 0
	}
}

// watchCallbacks notes the calls that have become overdue, and interrupts those that seem to hang.
func (c *Core) watchCallbacks() {
	for _, j := range c.jobs {
		if !j.runsCallback() {
			continue
		}
		q := j.callbacks
		if !q.overdue && c.now >= q.startedAt+c.stallLimit() {
			q.overdue = true
			c.unservedOutdated = true
			c.mayStartJobs = true
		}
		at := c.interruptsAt(j)
		if at != 0 && at <= c.now {
			q.interrupted = true
			c.toCancel = append(c.toCancel, j)
		}
	}
}

// interruptsAt returns when to cancel an Acquire, or zero for never.
//
// A batch is cancelled once it has taken as long as a call for each of its partitions
// would. One that takes a minute whatever it is given is thus left to finish.
//
// A stateless node's call for one partition is cancelled so that it fails, and the
// partition is tried on another node. That may be no quicker, so the next call is left to run.
func (c *Core) interruptsAt(j *Job) time.Duration {
	q := j.callbacks
	switch {
	case j.Kind != Acquire || !c.callsPerPartition || q.interrupted:
		return 0
	case q.batch && c.quickestAcquire != 0:
		return q.startedAt + max(c.stallLimit(), c.quickestAcquire*time.Duration(len(j.Owned)))
	case len(j.Owned) == 1 && c.claim.Stateless && !c.isKnownToKeepFailing(j.Owned[0].First):
		return q.startedAt + c.hangLimit()
	}
	return 0
}

// hangLimit is how long a stateless node waits for the Acquire of one partition.
func (c *Core) hangLimit() time.Duration {
	return max(c.stallLimit(), min(time.Minute, time.Duration(c.ring.Settings().PhaseTimeout)))
}

// nextCallbackCheck returns when watchCallbacks must look at a job again, or zero.
func (c *Core) nextCallbackCheck(j *Job) time.Duration {
	switch {
	case !j.runsCallback():
		return 0
	case !j.callbacks.overdue:
		return j.callbacks.startedAt + c.stallLimit()
	}
	return c.interruptsAt(j)
}
