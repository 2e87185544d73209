package handoff

import (
	"slices"
	"time"

	"github.com/ringward/ringward/client/internal/repair"
	"github.com/ringward/ringward/ring/lease"
)

const (
	// batchSize is the most ranges in one copy, and so the most that a failure costs.
	batchSize = 512
	// forgivenInterruptions is how often a range's copy may fail part way and keep its
	// progress, for each source that the range needs.
	forgivenInterruptions = 3
)

type copyState struct {
	// copyVersion is the transfer version that asks for copies, or zero.
	copyVersion uint64
	incoming    []incomingRange
	// endedBytes were received by the copies of this phase that have ended.
	endedBytes uint64
	// sampledBytes is what the sources hold in the fraction sampledSpace of the hash space.
	sampledBytes, sampledSpace float64
	// stalledAt is when sources last stalled that have completed no copy since. It outlasts
	// a phase, or each wave would wait for the same source again.
	stalledAt map[string]time.Duration
}

// incomingRange is a range that the node must copy from Need of its Sources.
type incomingRange struct {
	lease.Copy
	// copiedFrom are the sources whose copy is complete.
	copiedFrom []string
	// running are the copies that have not ended.
	running []*Job
	// interruptions counts the copies that failed part way, and were forgiven.
	interruptions int
}

func (r *incomingRange) incomplete() bool { return len(r.copiedFrom) < r.Need }

// needsAnotherSource does not count on a copy that has stalled. A node that compares
// waits for its first copy, and then takes from the other sources only what that lacked.
func (r *incomingRange) needsAnotherSource(compares bool) bool {
	expected := len(r.copiedFrom)
	for _, j := range r.running {
		if !j.stalled {
			expected++
		}
	}
	if compares && len(r.copiedFrom) == 0 {
		return expected < min(r.Need, 1)
	}
	return expected < r.Need
}

func (r *incomingRange) uses(source string) bool {
	fromSource := func(j *Job) bool { return j.Source.ID == source }
	return slices.Contains(r.copiedFrom, source) || slices.ContainsFunc(r.running, fromSource)
}

// planCopies takes the ranges to copy from the duties.
func (c *Core) planCopies() {
	var version uint64
	if len(c.duties.Copy) > 0 {
		version = c.duties.Copy[0].Version // a phase gives every moving range the same
	}
	if version != c.copyVersion {
		c.copyVersion = version
		c.incoming = make([]incomingRange, len(c.duties.Copy))
		c.forgetOldStalls()
		c.progress = 0
		c.endedBytes = 0
		c.sampledBytes, c.sampledSpace, c.report.Expected = 0, 0, 0
		c.forgetRetries(Copy)
	}
	// Within a phase the ranges stay, and only the sources' addresses and order change.
	for i, duty := range c.duties.Copy {
		r := &c.incoming[i]
		r.Copy = duty
		if r.copiedFrom == nil && slices.ContainsFunc(duty.Sources, c.isSelf) {
			r.copiedFrom = []string{c.Gate.id} // the node has its own data already
		}
	}
}

func (c *Core) isSelf(p lease.Peer) bool { return p.ID == c.Gate.id }

func (c *Core) allCopied() bool {
	return c.copyVersion != 0 && !slices.ContainsFunc(c.incoming, func(r incomingRange) bool { return r.incomplete() })
}

// doneCopying also waits for the copies that were cancelled as redundant, so that no
// Import still runs when the phase ends.
func (c *Core) doneCopying() bool {
	ofThisPhase := func(j *Job) bool { return j.Kind == Copy && j.Version == c.copyVersion }
	return !slices.ContainsFunc(c.jobs, ofThisPhase) && c.allCopied()
}

// startCopies gathers the ranges that need a source into jobs, each for one source.
func (c *Core) startCopies() {
	if c.copyVersion == 0 {
		return
	}
	slots := c.copySlots()
	busy := c.busySpans((*Job).mergesOrReads)
	type jobKey struct {
		source   string
		compares bool
	}
	// The driver gets these jobs only when Next returns, so ranges can still be added.
	jobs := map[jobKey]*Job{}
	var comparing []*Job
	for i := range c.incoming {
		r := &c.incoming[i]
		for r.needsAnotherSource(c.Repairs()) && !busy.Overlaps(r.Span) {
			source, ok := c.pickSource(r)
			if !ok {
				break
			}
			key := jobKey{source.ID, c.Repairs() && len(r.copiedFrom) > 0}
			j := jobs[key]
			if j == nil || len(j.ranges) == batchSize {
				if !slots.freeFor(source.ID, r) {
					break
				}
				j = &Job{Kind: Copy, Version: r.Version, Source: source}
				slots.take(j)
				jobs[key] = j
				if key.compares {
					comparing = append(comparing, j)
				}
				c.start(j)
			}
			j.Spans = j.Spans.Add(r.Span)
			j.ranges = append(j.ranges, r)
			j.incoming = j.incoming || !slices.ContainsFunc(r.Sources, c.isSelf)
			r.running = append(r.running, j)
		}
	}
	for _, j := range comparing {
		j.Comparison = repair.Compare(j.Spans)
	}
}

// copySlots counts the running copies against the limit on them.
type copySlots struct {
	limit           int
	all, notStalled int
	bySource        map[string]int
}

func (c *Core) copySlots() *copySlots {
	slots := &copySlots{limit: c.maxCopies, bySource: map[string]int{}}
	for _, j := range c.jobs {
		if j.Kind == Copy {
			slots.take(j)
		}
	}
	return slots
}

func (s *copySlots) take(j *Job) {
	s.all++
	s.bySource[j.Source.ID]++
	if !j.stalled {
		s.notStalled++
	}
}

// freeFor reports whether another copy may start. A stalled copy gives up its slot, or
// a source that hangs could keep the node from asking any other. But sources that are
// only slow will all send in the end. So the slots that are given up are limited to
// what the sources which the range can do without could fill.
func (s *copySlots) freeFor(source string, r *incomingRange) bool {
	spareSources := max(len(r.Sources)-r.Need, 0)
	return s.notStalled < s.limit && s.bySource[source] < s.limit && s.all < s.limit*(1+spareSources)
}

// pickSource returns the most reliable unused source, and of equals the first. The
// duties list a source that is down last, since it may still answer.
func (c *Core) pickSource(r *incomingRange) (best lease.Peer, found bool) {
	for _, source := range r.Sources {
		if r.uses(source.ID) || c.paused(Copy, source.ID) {
			continue
		}
		if !found || c.moreReliable(source.ID, best.ID) {
			best = source
			found = true
		}
	}
	return best, found
}

// moreReliable prefers a source that has not stalled, and then the one with fewer
// failures in a row.
func (c *Core) moreReliable(source, other string) bool {
	if c.hasStalled(source) != c.hasStalled(other) {
		return c.hasStalled(other)
	}
	return c.lastPause(Copy, source) < c.lastPause(Copy, other)
}

// copiedBytes returns what the copies of this phase have received, whatever became of them.
func (c *Core) copiedBytes() uint64 {
	total := c.endedBytes
	for _, j := range c.jobs {
		if j.Kind == Copy && j.Version == c.copyVersion {
			total += j.Bytes.Load()
		}
	}
	return total
}

func (c *Core) copyEnded(j *Job, err error) {
	if j.Version == c.copyVersion {
		c.endedBytes += j.Bytes.Load()
	}
	for _, r := range j.ranges {
		r.running = slices.DeleteFunc(r.running, func(other *Job) bool { return other == j })
	}
	switch {
	case j.obsolete:
	case err == nil:
		c.copySucceeded(j)
	default:
		c.copyFailed(j)
		c.noteIfUnreachable(j, err)
	}
	if c.allCopied() {
		c.forgetRetries(Copy)
	}
}

func (c *Core) copySucceeded(j *Job) {
	for _, r := range j.ranges {
		r.copiedFrom = append(r.copiedFrom, j.Source.ID)
	}
	c.inheritDebts(j)
	delete(c.stalledAt, j.Source.ID)
	for _, other := range c.jobs {
		if other.isRedundantCopy() {
			c.progress += other.Progress.Load() // the count must not fall, since nothing has failed
			c.cancel(other)
		}
	}
}

// isRedundantCopy reports whether other sources have completed all of a copy's ranges.
func (j *Job) isRedundantCopy() bool {
	return j.Kind == Copy && !j.obsolete && !slices.ContainsFunc(j.ranges, (*incomingRange).incomplete)
}

// copyFailed decides whether what a failed copy had done stays in the count of
// progress. The coordinator takes only a new high for progress. If the count falls
// back after an hour, the next attempt shows none for an hour, and the phase times
// out while data flows. If it never falls back, a copy that always fails half way
// never times out. So it stays for the first few failures.
func (c *Core) copyFailed(j *Job) {
	done := j.Progress.Load()
	if done == 0 {
		return
	}
	forgiven := false
	for _, r := range j.ranges {
		if r.interruptions < forgivenInterruptions*r.Need {
			r.interruptions++
			forgiven = true
		}
	}
	if forgiven {
		c.progress += done
	}
}
