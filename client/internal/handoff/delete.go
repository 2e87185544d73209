package handoff

import "github.com/ringward/ringward/ring"

// deleteState is the state of the two jobs that delete. Clear empties a range before
// it comes in, so that nothing left from an earlier time is taken for current.
// Drop frees the space of a range that has gone to others.
type deleteState struct {
	// clearVersion is the announce version that asks for a clear, or zero.
	clearVersion uint64
	// toClear is empty once that clear has succeeded.
	toClear ring.Spans
	// mayDrop is the coordinator's list as of replyEpoch.
	mayDrop ring.Spans
	// dropped is where the node is known to hold nothing.
	dropped ring.Spans
}

// planDeletes takes the ranges to clear from the duties.
func (c *Core) planDeletes() {
	if len(c.dropped) > 0 {
		c.dropped = c.dropped.Without(c.assigned)
	}
	var version uint64
	var spans ring.Spans
	for _, duty := range c.duties.Clear {
		version = duty.Version // a phase gives every moving range the same
		spans = spans.Add(duty.Span)
	}
	if version != c.clearVersion {
		c.clearVersion = version
		c.toClear = spans
		c.progress = 0
		c.forgetRetries(Clear)
	}
}

// beingDeleted returns the spans in which a delete could still take a new write away.
func (c *Core) beingDeleted() ring.Spans {
	spans := c.toClear
	for _, j := range c.jobs {
		if j.Kind == Clear || j.Kind == Drop || j.Kind == Remove {
			spans = spans.Union(j.Spans)
		}
	}
	return spans
}

func (c *Core) startClear() {
	if len(c.toClear) == 0 || c.paused(Clear, noSource) {
		return
	}
	if !overlap(c.busySpans(nil), c.toClear) {
		c.start(&Job{Kind: Clear, Spans: c.toClear, Version: c.clearVersion})
	}
}

func (c *Core) startDrop() {
	if !c.dropListApplies() || c.running(Drop) || c.paused(Drop, noSource) {
		return
	}
	spans := c.leftToDrop()
	if len(spans) == 0 {
		c.mayDrop = nil
		c.forgetRetries(Drop)
		return
	}
	idle := spans.Without(c.busySpans(nil).Union(c.assigned))
	if len(idle) > 0 {
		c.start(&Job{Kind: Drop, Spans: idle})
	}
}

// dropListApplies reports whether there is a list that the node can act on. It
// must have reached the list's epoch, and a ring that is held after a restore
// may be wrong about where the data is.
func (c *Core) dropListApplies() bool {
	return len(c.mayDrop) > 0 && c.ring.Epoch() >= c.replyEpoch && c.ring.Held() == 0
}

// leftToDrop leaves out the ranges that have changed since the list was made,
// since it says nothing about those.
func (c *Core) leftToDrop() ring.Spans {
	var spans ring.Spans
	for _, s := range c.mayDrop.Without(c.dropped) {
		for rg := range c.ring.Within(s) {
			if rg.Version <= c.replyEpoch {
				spans = spans.Add(rg.Span)
			}
		}
	}
	return spans
}

func (c *Core) deleteEnded(j *Job, err error) {
	if overlap(c.assigned, j.Spans) {
		c.viewOutdated = true // requests there may have been waiting for this
	}
	if err != nil {
		return
	}
	if j.Kind == Drop {
		c.dropped = c.dropped.Union(j.Spans.Without(c.assigned))
	} else if j.Version == c.clearVersion {
		c.toClear = nil
	}
}

// Dropped reports whether the node is known to hold nothing in these spans.
func (c *Core) Dropped(spans ring.Spans) bool { return len(spans.Without(c.dropped)) == 0 }

// Dropping reports whether a drop is running.
func (c *Core) Dropping() bool { return c.running(Drop) }
