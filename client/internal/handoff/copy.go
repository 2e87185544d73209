package handoff

import (
	"slices"
	"time"

	"github.com/ringward/ringward/ring/lease"
)

// batchSize is the most ranges in one copy, and so the most that a failure costs.
const batchSize = 512

type copyState struct {
	// copyVersion is the transfer version that asks for copies, or zero.
	copyVersion uint64
	incoming    []incomingRange
}

// incomingRange is a range that the node must copy from Need of its Sources.
type incomingRange struct {
	lease.Copy
	// copiedFrom are the sources whose copy is complete.
	copiedFrom []string
	// copyingFrom are those whose copy is running.
	copyingFrom []string
}

func (r *incomingRange) incomplete() bool { return len(r.copiedFrom) < r.Need }

func (r *incomingRange) needsAnotherSource() bool {
	return len(r.copiedFrom)+len(r.copyingFrom) < r.Need
}

func (r *incomingRange) uses(source string) bool {
	return slices.Contains(r.copiedFrom, source) || slices.Contains(r.copyingFrom, source)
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
		c.progress = 0
		c.forgetRetries(Copy)
	}
	// Within a phase the ranges stay, and only the sources' addresses and order change.
	isSelf := func(p lease.Peer) bool { return p.ID == c.Gate.id }
	for i, duty := range c.duties.Copy {
		r := &c.incoming[i]
		r.Copy = duty
		if r.copiedFrom == nil && slices.ContainsFunc(duty.Sources, isSelf) {
			r.copiedFrom = []string{c.Gate.id} // the node has its own data already
		}
	}
}

func (c *Core) allCopied() bool {
	return c.copyVersion != 0 && !slices.ContainsFunc(c.incoming, func(r incomingRange) bool { return r.incomplete() })
}

// startCopies gathers the ranges that need a source into jobs, each for one source.
func (c *Core) startCopies() {
	if c.copyVersion == 0 {
		return
	}
	freeSlots := c.maxCopies
	for _, j := range c.jobs {
		if j.Kind == Copy {
			freeSlots--
		}
	}
	// Copies and exports only merge and read, so they may share a range.
	busy := c.busySpans(func(j *Job) bool { return !j.obsolete && (j.Kind == Copy || j.Kind == Export) })
	// The driver gets these jobs only when Next returns, so ranges can still be added.
	jobBySource := map[string]*Job{}
	for i := range c.incoming {
		r := &c.incoming[i]
		for r.needsAnotherSource() && !busy.Overlaps(r.Span) {
			source, ok := c.pickSource(r)
			if !ok {
				break
			}
			j := jobBySource[source.ID]
			if j == nil || len(j.ranges) == batchSize {
				if freeSlots <= 0 {
					break
				}
				freeSlots--
				j = &Job{Kind: Copy, Version: r.Version, Source: source}
				jobBySource[source.ID] = j
				c.start(j)
			}
			j.Spans = j.Spans.Add(r.Span)
			j.ranges = append(j.ranges, r)
			r.copyingFrom = append(r.copyingFrom, source.ID)
		}
	}
}

// pickSource returns the unused source with the fewest failures in a row, and of
// equals the first. The duties list a source that is down last, since it may
// still answer.
func (c *Core) pickSource(r *incomingRange) (best lease.Peer, found bool) {
	var shortestPause time.Duration
	for _, source := range r.Sources {
		if r.uses(source.ID) || c.paused(Copy, source.ID) {
			continue
		}
		var pause time.Duration
		if failed := c.retryOf(Copy, source.ID); failed != nil {
			pause = failed.pause
		}
		if !found || pause < shortestPause {
			best = source
			shortestPause = pause
			found = true
		}
	}
	return best, found
}

func (c *Core) copyEnded(j *Job, err error) {
	for _, r := range j.ranges {
		r.copyingFrom = slices.DeleteFunc(r.copyingFrom, func(id string) bool { return id == j.Source.ID })
		if err == nil {
			r.copiedFrom = append(r.copiedFrom, j.Source.ID)
		}
	}
	if c.allCopied() {
		c.forgetRetries(Copy)
	}
}
