package handoff

import (
	"slices"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
)

type unservedState struct {
	// unserved goes in the report. It is replaced only by one that differs, so that
	// reports can be compared.
	unserved         *lease.Unserved
	unservedOutdated bool
	// failingWorkers are the partitions that have been acquired, and whose work fails. They are sorted.
	failingWorkers []failure
}

// WorkerFails says that the work on an acquired partition has been failing for some time.
// The partition counts as unserved until WorkerRecovered, and is moved as if Acquire failed.
func (c *Core) WorkerFails(partition ring.Span, err error, lasted time.Duration) {
	why := printableWithin("its worker keeps failing: "+err.Error(), lease.MaxCause)
	f := failure{Span: partition, why: why, first: c.now - lasted, last: c.now, alone: true}
	c.failingWorkers = mergeFailures(c.failingWorkers, []failure{f})
	c.unservedOutdated = true
}

// WorkerRecovered takes back WorkerFails. It is also for a worker that has ended.
func (c *Core) WorkerRecovered(partition ring.Span) {
	c.failingWorkers = slices.DeleteFunc(c.failingWorkers, func(f failure) bool { return f.Span == partition })
	c.unservedOutdated = true
}

// ownedFailingWorkers leaves out the workers that have yet to notice a move.
func (c *Core) ownedFailingWorkers() []failure {
	ownable := c.ownable()
	return slices.DeleteFunc(slices.Clone(c.failingWorkers), func(f failure) bool { return !ownable.Covers(f.Span) })
}

// Unserved returns what the node should own and cannot serve, or nil.
func (c *Core) Unserved() *lease.Unserved { return c.unserved }

// updateUnserved tells the gate and the report which partitions are not served, and why.
func (c *Core) updateUnserved() {
	if !c.unservedOutdated {
		return
	}
	c.unservedOutdated = false
	all := mergeFailures(c.failures, c.ownedFailingWorkers())
	all = mergeFailures(all, c.overdueCallbacks())
	c.Gate.unserved.Store(&all)
	summary := summarize(all, time.Duration(c.ring.Settings().LeaseTTL))
	if !summary.Equal(c.unserved) {
		c.unserved = summary
	}
}

// overdueCallbacks returns the partitions that the node should own, and that wait for
// a call which has run for long.
func (c *Core) overdueCallbacks() (held []failure) {
	if !slices.ContainsFunc(c.jobs, (*Job).isOverdue) {
		return nil
	}
	ownable := c.ownable()
	for _, j := range c.jobs {
		if !j.isOverdue() {
			continue
		}
		why := c.overdueText(j)
		for _, o := range partsWithin(j.Owned, ownable) {
			f := failure{Span: o.Span, why: why}
			if earlier := failureAt(c.failures, o.First); earlier != nil {
				f.first, f.last, f.alone = earlier.first, earlier.last, earlier.alone
			}
			held = append(held, f)
		}
	}
	return held
}

func (j *Job) isOverdue() bool { return j.runsCallback() && j.callbacks.overdue }

func (c *Core) overdueText(j *Job) string {
	callback := "Acquire"
	if j.Kind == Release {
		callback = "Release"
	}
	return callback + " has not returned after " + c.stallLimit().String()
}

// heldUpBy names the callback that keeps the node from acknowledging, if one does.
func (c *Core) heldUpBy() string {
	for _, j := range c.jobs {
		if j.isOverdue() && j.actsAsFormerOwner() && !c.hangsOutOfTheWay(j) {
			return c.ring.NameSpans(j.Spans) + ": " + c.overdueText(j) + ": restart the node if that lasts"
		}
	}
	return ""
}

// leaveLeaseToRunOut lets the node ask for a new lease, although a callback of its last
// one hangs. The last is not released, so the grant waits for it as after a crash. The
// node then serves all but the partition that the callback has.
func (c *Core) leaveLeaseToRunOut() {
	if c.abandoned == nil || c.stopping || c.Settled() {
		return
	}
	if c.settledExceptFor((*Job).isOverdue) {
		c.abandoned = nil
	}
}

// hangsOutOfTheWay reports whether a callback hangs in a partition that does not move,
// and that no other node is waiting for: the callback's lease has ended, or the move
// for which it was cancelled has been given up. No transition has reason to wait for it.
func (c *Core) hangsOutOfTheWay(j *Job) bool {
	if !j.isOverdue() || c.lease == nil || len(j.Owned) == 0 || c.anyMoves(j.Spans) {
		return false
	}
	leaseHasEnded := j.Owned[0].Fence.Revision != c.lease.revision
	return leaseHasEnded || c.ownable().Covers(j.Spans...)
}

// summarize returns nil if there are no failures.
func summarize(failures []failure, patience time.Duration) *lease.Unserved {
	if len(failures) == 0 {
		return nil
	}
	u := &lease.Unserved{Count: len(failures)}
	for _, f := range failures {
		u.Spans = u.Spans.Add(f.Span)
		if f.keepsFailing(patience) {
			u.Failing = u.Failing.Add(f.Span)
		}
		known := slices.ContainsFunc(u.Causes, func(cause lease.UnservedCause) bool { return cause.Error == f.why })
		if !known && len(u.Causes) < lease.MaxUnservedCauses {
			u.Causes = append(u.Causes, lease.UnservedCause{Span: f.Span, Error: f.why})
		}
	}
	u.Fraction = min(u.Spans.Fraction(), 1)
	u.Spans = firstSpans(u.Spans, lease.MaxUnservedSpans)
	u.Failing = firstSpans(u.Failing, lease.MaxFailingSpans)
	return u
}

func firstSpans(spans ring.Spans, limit int) ring.Spans {
	return slices.Clone(spans[:min(len(spans), limit)])
}

// whyUnserved says why the node cannot serve a hash that it should own, or returns "".
func (g *Gate) whyUnserved(r *ring.Ring, hash uint64) string {
	failures := g.unserved.Load()
	if failures == nil {
		return ""
	}
	f := failureAt(*failures, hash)
	if f == nil {
		return ""
	}
	return "node " + g.id + " cannot serve " + r.NameSpans(ring.Spans{f.Span}) + ": " + f.why
}
