package handoff

import "github.com/ringward/ringward/ring"

// cleaning is the state of the two jobs that delete: clear and drop.
type cleaning struct {
	// clearing is the announce version that asks for a clear, or zero, and
	// toClear is what remains of it.
	clearing uint64
	toClear  ring.Spans
	// mayDrop is the coordinator's list as of the epoch told, and dropped is
	// where the node is known to hold nothing.
	mayDrop, dropped ring.Spans
}

func (c *Core) planCleaning() {
	if len(c.dropped) > 0 {
		c.dropped = c.dropped.Without(c.mine)
	}
	var version uint64
	var spans ring.Spans
	for _, clear := range c.duties.Clear {
		version, spans = clear.Version, spans.Add(clear.Span)
	}
	if version != c.clearing {
		c.clearing, c.toClear, c.progress = version, spans, 0
		c.forget(Clear)
	}
}

// unready returns the spans in which a delete could still take a new write away.
func (c *Core) unready() ring.Spans {
	spans := c.toClear
	for _, j := range c.jobs {
		if j.Kind == Clear || j.Kind == Drop {
			spans = spans.Union(j.Spans)
		}
	}
	return spans
}

func (c *Core) startClear() {
	if len(c.toClear) > 0 && !c.waiting(Clear, "") && !overlap(c.busy(nil), c.toClear) {
		c.start(&Job{Kind: Clear, Spans: c.toClear, Version: c.clearing})
	}
}

func (c *Core) startDrop() {
	if len(c.mayDrop) == 0 || c.ring.Epoch() < c.told || c.ring.Held() != 0 || c.running(Drop) || c.waiting(Drop, "") {
		return
	}
	// The list says nothing about a range that has been touched since.
	var spans ring.Spans
	for _, s := range c.mayDrop.Without(c.dropped) {
		for rg := range c.ring.Within(s) {
			if rg.Version <= c.told {
				spans = spans.Add(rg.Span)
			}
		}
	}
	if len(spans) == 0 {
		c.mayDrop = nil
		c.forget(Drop)
	} else if spans = spans.Without(c.busy(nil).Union(c.mine)); len(spans) > 0 {
		c.start(&Job{Kind: Drop, Spans: spans})
	}
}

func (c *Core) deleted(j *Job, err error) {
	c.stale = c.stale || overlap(c.mine, j.Spans)
	switch {
	case err != nil:
	case j.Kind == Drop:
		c.dropped = c.dropped.Union(j.Spans.Without(c.mine))
	case j.Version == c.clearing:
		c.toClear = nil
	}
}

// Dropped reports whether the node is known to hold nothing in these spans.
func (c *Core) Dropped(spans ring.Spans) bool { return len(spans.Without(c.dropped)) == 0 }

// Dropping reports whether a drop is running.
func (c *Core) Dropping() bool { return c.running(Drop) }
