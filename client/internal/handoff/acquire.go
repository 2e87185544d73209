package handoff

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
)

// failure is a partition whose last Acquire failed.
type failure struct {
	ring.Span
	why string
	// first and last are when it began to fail, and when it last did.
	first, last time.Duration
	// alone says that the call was for this partition only, so the fault is its own.
	alone bool
	next  attempt
	// callSize is how many partitions the next call for it may have. See narrow.go.
	callSize int
}

// keepsFailing reports whether calls for the partition alone have failed for that long.
func (f failure) keepsFailing(patience time.Duration) bool {
	return f.alone && f.last-f.first >= patience
}

func (c *Core) isKnownToKeepFailing(hash uint64) bool {
	f := failureAt(c.failures, hash)
	return f != nil && f.keepsFailing(time.Duration(c.ring.Settings().LeaseTTL))
}

// attempt says how a partition that has failed is tried next.
type attempt uint8

const (
	afterPause attempt = iota
	// nowApart keeps it apart from the partitions that have not failed.
	nowApart
	// nowAsIfNew follows a sign that whatever made Acquire fail has been mended.
	nowAsIfNew
)

type acquireState struct {
	// failures are sorted.
	failures []failure
	// retryAt is when the next of them are tried again, or zero.
	retryAt time.Duration
	// retryPause doubles for as long as none of them recovers.
	retryPause time.Duration
}

func (c *Core) startAcquire() {
	ownable := c.ownable()
	if len(ownable) == 0 {
		return
	}
	busy := c.busySpans(func(j *Job) bool { return j.Kind == Export })
	free := ownable.Without(busy.Union(spansOf(c.owned)))
	if len(free) == 0 {
		return
	}
	var heldBack ring.Spans
	var due []failure
	for _, f := range c.failures {
		rested := c.hasRested(f)
		if f.next == nowAsIfNew && rested {
			continue
		}
		heldBack = heldBack.Add(f.Span)
		if f.next == afterPause || !free.Contains(f.First) {
			continue
		}
		if rested {
			due = append(due, f)
		} else {
			c.collectSoon()
		}
	}
	if !c.callsPerPartition {
		c.startAcquireInTurn(free, heldBack, due)
		return
	}
	var alone ring.Spans
	for _, f := range due[:min(len(due), c.roomForRetries())] {
		alone = alone.Add(f.Span)
	}
	jobs := jobsAfter(c.acquireDoublings, maxAcquireJobs)
	c.startCallbacks(Acquire, c.toAcquire(free.Without(heldBack)), jobs, jobs == maxAcquireJobs)
	c.startCallbacks(Acquire, c.toAcquire(free.Without(alone.Complement())), jobs, false)
}

// hasRested keeps a partition from being tried again at the instant of its failure.
// The driver must see in between that it is not owned, to end what the call started.
func (c *Core) hasRested(f failure) bool { return c.now >= f.last+callbackTick }

// roomForRetries returns how many more partitions may be tried alone now. Calls that
// hang do not count, or they would keep the others out for good.
func (c *Core) roomForRetries() int {
	room := maxAcquireJobs
	for _, j := range c.jobs {
		if j.Kind == Acquire && !j.callbacks.overdue {
			room--
		}
	}
	return max(room, 0)
}

// acquireResults are those of all the calls that one collection finds.
type acquireResults struct {
	acquired []Ownership
	failures []failure
}

func (c *Core) addAcquireResults(results *acquireResults, j *Job, succeeded []Ownership, failed []failedCallback) {
	if len(failed) > 0 || j.lease != c.lease {
		c.Losses++
	}
	if j.lease != c.lease { // the lease ended meanwhile
		c.toRelease = append(c.toRelease, succeeded...)
		return
	}
	results.acquired = append(results.acquired, succeeded...)
	if len(succeeded) > 0 && !j.callbacks.batch {
		each := max((c.now-j.callbacks.startedAt)/time.Duration(len(succeeded)), 1)
		c.quickestAcquire = min(each, cmp.Or(c.quickestAcquire, each))
	}
	for _, call := range failed {
		why := printableWithin("Acquire failed: "+call.err.Error(), lease.MaxCause)
		failingSince := c.now
		if j.callbacks.interrupted {
			why = "Acquire was cancelled, since it did not return"
			failingSince = j.callbacks.startedAt
		}
		for _, o := range call.owned {
			results.failures = append(results.failures, c.newFailure(o.Span, why, failingSince, len(call.owned)))
		}
	}
}

func (c *Core) newFailure(span ring.Span, why string, since time.Duration, callSize int) failure {
	f := failure{Span: span, why: why, first: since, last: c.now, alone: callSize == 1, callSize: (callSize + 1) / 2}
	if !f.alone {
		f.next = nowApart
	}
	if earlier := failureAt(c.failures, span.First); earlier != nil {
		f.first = earlier.first
	}
	return f
}

func (c *Core) takeAcquireResults(results acquireResults) {
	if len(results.acquired)+len(results.failures) == 0 {
		return
	}
	if len(results.acquired) > 0 {
		c.own(results.acquired)
	}
	acquired := spansOf(results.acquired)
	recovered := slices.ContainsFunc(c.failures, func(f failure) bool { return f.alone && acquired.Overlaps(f.Span) })
	if recovered {
		c.retryAllNow()
	}
	c.failures = slices.DeleteFunc(c.failures, func(f failure) bool { return acquired.Overlaps(f.Span) })
	c.failures = mergeFailures(c.failures, results.failures)
	if len(results.failures) == 0 {
		c.widenCalls()
	}
	c.unservedOutdated = true
	c.scheduleRetries()
	if !c.running(Acquire) {
		c.quickestAcquire = 0
	}
}

// retryAllNow spares thousands of partitions the wait for their turn when, say, the
// database that they all need is back.
func (c *Core) retryAllNow() {
	c.retryAt, c.retryPause = 0, 0
	for i := range c.failures {
		if c.failures[i].alone {
			c.failures[i].next = nowAsIfNew
		}
	}
}

func (c *Core) scheduleRetries() {
	waits := func(f failure) bool { return f.next == afterPause }
	if c.retryAt == 0 && slices.ContainsFunc(c.failures, waits) {
		c.retryPause = doubled(c.retryPause)
		c.retryAt = c.now + c.retryPause
	}
}

// endRetryPause lets the partitions that have waited longest be tried again. Only so
// many are, which spares a database that is down a call for every partition.
func (c *Core) endRetryPause() {
	if c.retryAt == 0 || c.now < c.retryAt {
		return
	}
	var waiting []*failure
	for i := range c.failures {
		if c.failures[i].next == afterPause {
			waiting = append(waiting, &c.failures[i])
		}
	}
	slices.SortStableFunc(waiting, func(a, b *failure) int { return cmp.Compare(a.last, b.last) })
	for _, f := range waiting[:min(len(waiting), maxAcquireJobs)] {
		f.next = nowApart
	}
	c.retryAt = 0
	c.scheduleRetries()
	c.mayStartJobs = true
}

// hasRetriesDue reports whether more partitions are to be tried alone than can be at once.
func (c *Core) hasRetriesDue() bool {
	due := 0
	for _, f := range c.failures {
		if f.next == nowApart {
			due++
		}
	}
	return due > maxAcquireJobs
}

// forgetFailuresOutside forgets the failures of what the node is not to own any more.
func (c *Core) forgetFailuresOutside(ownable ring.Spans) {
	lost := ownable.Complement()
	c.failures = slices.DeleteFunc(c.failures, func(f failure) bool { return lost.Overlaps(f.Span) })
	if len(c.failures) == 0 {
		c.failures, c.retryAt, c.retryPause = nil, 0, 0
	}
	c.unservedOutdated = true
}

// acquireStillWanted reports whether a call may go on.
func (c *Core) acquireStillWanted(j *Job, ownable ring.Spans) bool {
	if j.lease != c.lease || !ownable.Covers(j.Spans...) {
		return false
	}
	// If a call that hangs were first cancelled in cutover and then did not return,
	// all the ranges that move would go unserved. In announce they are still served,
	// and the transition can be given up.
	aboutToMove := c.ring.Phase() == ring.Announce && c.anyMoves(j.Spans)
	return !j.callbacks.overdue || !aboutToMove
}

func (c *Core) anyMoves(spans ring.Spans) bool {
	for _, s := range spans {
		for rg := range c.ring.Within(s) {
			if rg.Moving {
				return true
			}
		}
	}
	return false
}

// failureAt returns the one of the sorted failures that has a hash, or nil.
func failureAt(failures []failure, hash uint64) *failure {
	i := sort.Search(len(failures), func(i int) bool { return failures[i].Last >= hash })
	if i == len(failures) || failures[i].First > hash {
		return nil
	}
	return &failures[i]
}

// mergeFailures returns a new sorted list, in which the newer failures take the place
// of the sorted older ones that they overlap.
func mergeFailures(older, newer []failure) []failure {
	slices.SortFunc(newer, func(a, b failure) int { return cmp.Compare(a.First, b.First) })
	merged := make([]failure, 0, len(older)+len(newer))
	for _, f := range newer {
		for len(older) > 0 && older[0].First <= f.Last {
			if older[0].Last < f.First {
				merged = append(merged, older[0])
			}
			older = older[1:]
		}
		merged = append(merged, f)
	}
	return append(merged, older...)
}
