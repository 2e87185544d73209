package handoff

import (
	"maps"
	"time"

	"github.com/ringward/ringward/ring"
)

// A copy stalls when its source sends no data, whatever else it sends. That source may
// hang, or may be scanning a large store, and nothing tells the two apart. So a stalled
// copy goes on, another owner is asked as well, and the first to finish counts.

// shortestStallLimit keeps a tiny phase_timeout from waking the node all the time.
const shortestStallLimit = 100 * time.Millisecond

// StallLimit is how long a source may send no data, and a cancelled job may go on,
// before it is named. It leaves most of phase_timeout for asking another owner.
func StallLimit(settings ring.Settings) time.Duration {
	return max(time.Duration(min(settings.LeaseTTL, settings.PhaseTimeout/4)), shortestStallLimit)
}

func (c *Core) stallLimit() time.Duration { return StallLimit(c.ring.Settings()) }

// AwaitSource says that a Copy waits for its source's data, from now on the core's
// clock. Like StopAwaitingSource, it may be called by the goroutine that runs the job.
func (j *Job) AwaitSource(now time.Duration) { j.silentSince.Store(int64(max(now, 1))) }

// StopAwaitingSource says that the source has answered. The time that the node's own
// store takes from here on is not held against the source.
func (j *Job) StopAwaitingSource() { j.silentSince.Store(0) }

// stallsAt returns when a copy stalls unless data comes first, or zero if it waits for none.
func (c *Core) stallsAt(j *Job) time.Duration {
	since := time.Duration(j.silentSince.Load())
	if since == 0 || j.obsolete || j.Kind != Copy {
		return 0
	}
	return since + c.stallLimit()
}

// markStalledCopies reports whether any copy has stalled or resumed since the last call.
func (c *Core) markStalledCopies() (changed bool) {
	for _, j := range c.jobs {
		at := c.stallsAt(j)
		stalled := at != 0 && at <= c.now
		changed = changed || stalled != j.stalled
		j.stalled = stalled
		if stalled {
			c.stalledAt[j.Source.ID] = c.now
		}
	}
	return changed
}

func (c *Core) hasStalled(source string) bool {
	_, found := c.stalledAt[source]
	return found
}

// forgetOldStalls gives a source that is asked last another chance after phase_timeout.
func (c *Core) forgetOldStalls() {
	if c.stalledAt == nil {
		c.stalledAt = map[string]time.Duration{}
	}
	timeout := time.Duration(c.ring.Settings().PhaseTimeout)
	maps.DeleteFunc(c.stalledAt, func(_ string, at time.Duration) bool { return c.now-at > timeout })
}

// nextStallCheck returns when to look at a job again, or zero for never.
func (c *Core) nextStallCheck(j *Job) time.Duration {
	if j.obsolete {
		return j.cancelledAt + c.stallLimit()
	}
	if j.Kind != Copy {
		return 0
	}
	if at := c.stallsAt(j); at > c.now {
		return at
	}
	return c.now + c.stallLimit() // the driver does not call Next when data starts or stops
}

// stalledSource returns the source of the oldest stalled copy, if there is one. It
// leaves out a source that is down, which the coordinator knows about.
func (c *Core) stalledSource() string {
	for _, j := range c.jobs {
		if j.stalled && j.Source.Up {
			return j.Source.ID
		}
	}
	return ""
}

func (c *Core) ignoresCancellation(j *Job) bool {
	return j.obsolete && c.now >= j.cancelledAt+c.stallLimit()
}
