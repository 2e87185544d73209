package handoff

import (
	"slices"
	"time"

	"github.com/ringward/ringward/client/internal/purge"
	"github.com/ringward/ringward/client/internal/repair"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
)

// A node purges the deletes of the ranges whose first owner it is, after each comparison:
// routine or ordered. This file decides when. purge_requests.go is each owner's side.

// PurgeConfig turns purging on.
type PurgeConfig struct {
	// Started is the time of day at which the clock reads zero.
	Started time.Time
}

// roundsForOrder is how often an ordered purge is tried, where it fails.
const roundsForOrder = 4

type purgeState struct {
	// purges is nil in a node that takes no part.
	purges *PurgeConfig
	// purgeRoutine is what the routine has yet to purge.
	purgeRoutine ring.Spans
	// nextRoundAt is when to look again for something to purge.
	nextRoundAt time.Duration
	ordered     orderedPurge
}

// orderedPurge is how far the node has come with the purge that ends a RepairOrder.
type orderedPurge struct {
	order   uint64
	pending bool
	// epoch is the one by which the last round took its ranges.
	epoch   uint64
	rounds  int
	purged  uint64
	problem string
}

func (c *Core) setUpPurge(config *PurgeConfig) {
	if config != nil {
		c.claim.Purges = true
		c.purges = config
	}
}

// followPurge does all that is due.
func (c *Core) followPurge() {
	if !c.claim.Purges || c.stopping {
		return
	}
	if c.repairs == nil {
		c.planComparisons() // with no fellows, that only follows the routine and the order
	}
	if c.ordered.order != c.progressOfOrder.ID {
		c.beginOrderedPurge()
	}
	if c.running(Purge) || c.carriesOutOrder() || c.now < c.nextRoundAt || !c.serving() {
		return
	}
	if c.ordered.pending {
		c.startOrderedRound()
	} else if len(c.purgeRoutine) > 0 {
		c.startRoutineRound()
	}
}

func (c *Core) beginOrderedPurge() {
	c.ordered = orderedPurge{order: c.progressOfOrder.ID, pending: len(c.scope) > 0}
	c.nextRoundAt = 0
	for _, j := range c.jobs {
		if j.Kind == Purge && !j.obsolete {
			c.cancel(j)
		}
	}
}

func (c *Core) startOrderedRound() {
	c.ordered.epoch = c.ring.Epoch()
	ranges := c.rangesLed(c.spansOfOrder())
	if len(ranges) == 0 {
		c.ordered.pending = false
		return
	}
	c.startRound(ranges, c.ordered.order)
}

// startRoutineRound leaves for later what cannot be purged yet, or is still being compared.
func (c *Core) startRoutineRound() {
	c.nextRoundAt = c.now + c.pollInterval()
	var comparing, waiting ring.Spans
	for _, f := range c.fellows {
		comparing = comparing.Union(f.routine)
	}
	ready := slices.DeleteFunc(c.rangesLed(c.purgeRoutine), func(rg purge.Range) bool {
		mustWait := rg.Obstacle != "" || comparing.Overlaps(rg.Span)
		if mustWait {
			waiting = waiting.Add(rg.Span)
		}
		return mustWait
	})
	c.purgeRoutine = waiting
	if len(ready) > 0 {
		c.startRound(ready, 0)
	}
}

func (c *Core) startRound(ranges []purge.Range, order uint64) {
	j := &Job{Kind: Purge, Round: purge.NewRound(ranges, c.ring.Settings().Handoff, order)}
	j.order = order
	c.start(j)
}

// rangesLed returns the ranges in some spans whose deletes are the node's to purge.
func (c *Core) rangesLed(spans ring.Spans) (led []purge.Range) {
	for _, span := range repair.Intersect(spans, c.readSpans()) {
		for rg := range c.ring.Within(span) {
			if len(rg.Owners) > 0 && rg.Owners[0] == c.Gate.id {
				led = append(led, c.rangeToPurge(rg))
			}
		}
	}
	return led
}

func (c *Core) rangeToPurge(rg ring.Range) purge.Range {
	result := purge.Range{Span: rg.Span, Version: rg.Version}
	for _, id := range rg.Owners {
		member, _ := c.ring.Node(id)
		result.Owners = append(result.Owners, lease.Peer{ID: id, Addr: member.Addr, Up: member.Up})
		if !member.Up {
			result.Obstacle = id + " is down"
		}
	}
	if rg.Moving {
		result.Obstacle = "their range is moving"
	}
	return result
}

// readSpans returns where the node has all of a range's records.
func (c *Core) readSpans() (spans ring.Spans) {
	for _, duty := range c.duties.Serve {
		if duty.Read {
			spans = spans.Add(duty.Span)
		}
	}
	return spans
}

func (c *Core) roundEnded(j *Job, err error) {
	if j.obsolete || j.order == 0 {
		return // the next routine tries again
	}
	o := &c.ordered
	o.rounds++
	o.purged += j.Round.Purged
	problem := j.Round.Problem
	if err != nil {
		problem = err.Error()
	} else if len(j.Round.Failed) == 0 {
		o.pending = false
	}
	if o.rounds == roundsForOrder {
		o.pending = false
	}
	if o.pending {
		c.nextRoundAt = c.now + c.pollInterval()
	} else if problem != "" {
		o.problem = printable("has kept some deletes, since " + problem)
	}
}

// withPurge keeps a repair from being reported as finished before its purge is.
func (c *Core) withPurge(report lease.RepairReport) lease.RepairReport {
	if !c.claim.Purges || !report.Finished {
		return report
	}
	if c.ordered.order != report.ID || c.ordered.pending {
		report.Finished = false
		report.Done = 0.99
		return report
	}
	report.Purged = c.ordered.purged
	report.PurgedAt = c.ordered.epoch
	if report.Problem == "" {
		report.Problem = c.ordered.problem
	}
	return report
}

// nextPurgeCheck returns when to call followPurge again, or zero for never.
func (c *Core) nextPurgeCheck() time.Duration {
	switch {
	case !c.claim.Purges || c.stopping:
		return 0
	case c.nextRoundAt > c.now && (c.routineAt == 0 || c.nextRoundAt < c.routineAt):
		return c.nextRoundAt
	}
	return c.routineAt
}
