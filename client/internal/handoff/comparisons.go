package handoff

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/ringward/ringward/client/internal/repair"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
)

// quietStart is how long after its start a node begins no routine comparison, unless
// repair_every is shorter. It has its caches to fill.
const quietStart = 10 * time.Minute

type comparisonState struct {
	repairEvery time.Duration
	// routineAt is when the next routine comparison begins, or zero if that is to be worked out.
	routineAt time.Duration
	// restUntil is when a routine comparison goes on.
	restUntil time.Duration
	// hasHadAPart says that the node has had a part in some epoch since it started.
	hasHadAPart bool

	// order is what the coordinator last asked for. Its ID is zero if that is nothing.
	order lease.RepairOrder
	// progressOfOrder is for the order that the node has taken up. The report gets
	// it only in steps, since each new report is a write to etcd.
	progressOfOrder lease.RepairReport
	// scope is what that order covers, and compared the fraction of the hash space
	// that has been done, added up over the fellows.
	scope    ring.Spans
	compared float64
}

// noteRepairDuties takes what a reply of the coordinator says about repair.
func (c *Core) noteRepairDuties(pace ring.Pace, order *lease.RepairOrder) {
	if every := time.Duration(pace.RepairEvery); every != c.repairEvery {
		c.repairEvery = every
		c.routineAt = 0
	}
	c.order = lease.RepairOrder{}
	if order != nil {
		c.order = *order
	}
}

// refillIfStateless has a node that has lost its memory, but not its ranges, fetch them.
func (c *Core) refillIfStateless() {
	if c.claim.Stateless && !c.hasHadAPart {
		c.compareEverything()
	}
	c.hasHadAPart = c.hasHadAPart || len(c.assigned) > 0
}

// compareEverything lets a comparison that is still running reach its end first.
func (c *Core) compareEverything() {
	for _, f := range c.fellows {
		if len(f.routine) == 0 {
			f.routine = f.bothHold
		}
	}
}

// replanComparisons is called before a fellow's bothHold changes to a new value.
func (c *Core) replanComparisons(f *fellow, bothHold ring.Spans) {
	if c.carriesOutOrder() {
		gained := repair.Intersect(bothHold.Without(f.bothHold), c.scope)
		f.ordered = f.ordered.Union(gained)
		f.gained = f.gained.Union(gained)
	}
	f.routine = repair.Intersect(f.routine, bothHold)
	f.ordered = repair.Intersect(f.ordered, bothHold)
	f.differed = repair.Intersect(f.differed, bothHold)
}

func (c *Core) planComparisons() {
	c.planRoutine()
	if c.order.ID != c.progressOfOrder.ID && c.ring.Epoch() >= c.replyEpoch {
		c.takeUpOrder()
	}
	if c.carriesOutOrder() {
		c.followOrder()
	}
}

// planRoutine goes by the time of day, so that a node which restarts often is compared
// too. Each node has a time of its own.
func (c *Core) planRoutine() {
	every := c.repairEvery
	if every == 0 {
		return
	}
	if c.routineAt != 0 && c.now >= c.routineAt {
		c.compareEverything()
		c.purgeRoutine = c.assigned
		c.routineAt = 0
	}
	if c.routineAt == 0 {
		from := c.now
		if every > quietStart {
			from = max(from, quietStart)
		}
		own := xxhash.Sum64String(c.claim.UID+c.Gate.id) % uint64(every)
		intoPeriod := (uint64(c.started().Add(from).UnixNano()) + own) % uint64(every)
		c.routineAt = from + every - time.Duration(intoPeriod)
	}
}

// started returns the time of day at which the clock reads zero.
func (c *Core) started() time.Time {
	if c.repairs == nil {
		return c.purges.Started
	}
	return c.repairs.Started
}

func (c *Core) carriesOutOrder() bool {
	return c.progressOfOrder.ID != 0 && !c.progressOfOrder.Finished
}

// takeUpOrder also drops an order that has been withdrawn.
func (c *Core) takeUpOrder() {
	c.progressOfOrder = lease.RepairReport{ID: c.order.ID}
	c.report.Repair = c.progressOfOrder
	c.compared = 0
	c.scope = c.spansOfOrder()
	for _, f := range c.fellows {
		f.ordered = repair.Intersect(f.bothHold, c.scope)
		f.differed, f.gained = nil, nil
		f.startOver()
	}
}

// spansOfOrder returns those of the node's present spans that the order covers.
func (c *Core) spansOfOrder() (spans ring.Spans) {
	for _, duty := range c.duties.Serve {
		if c.order.ID != 0 && c.order.Covers(c.ring.RangeOf(duty.First)) {
			spans = spans.Add(duty.Span)
		}
	}
	return spans
}

// followOrder gives up on the fellows that cannot be compared, and brings the report up to date.
func (c *Core) followOrder() {
	left, finished := 0.0, true
	for _, f := range c.fellows {
		if len(f.ordered) == 0 && len(f.differed) == 0 {
			continue
		}
		if why := c.whyNotComparable(f); why != "" {
			c.noteProblem(fmt.Sprintf("was not compared with %s, %s", f.ID, why))
			f.ordered, f.differed = nil, nil
			continue
		}
		left += f.ordered.Fraction()
		finished = false
	}
	progress := &c.progressOfOrder
	progress.Finished = finished
	progress.Done = 1
	if !finished {
		percent := math.Floor(99 * c.compared / max(c.compared+left, math.SmallestNonzeroFloat64))
		progress.Done = max(percent/100, c.report.Repair.Done)
	}
	if progress.Done != c.report.Repair.Done {
		c.report.Repair = *progress
	}
}

func (c *Core) whyNotComparable(f *fellow) string {
	limit := time.Duration(c.ring.Settings().PhaseTimeout)
	switch {
	case !f.Up:
		return "which is down"
	case f.takesNoPart:
		return "which takes no part in repair"
	case f.merges.running != nil && f.merges.running.obsolete && c.now-f.merges.running.cancelledAt >= limit:
		return "since its own store has ignored a cancellation for " + limit.String()
	case f.merges.hasFailedFor(limit):
		return "since that kept failing: " + f.merges.why
	case f.polls.hasFailedFor(limit):
		return "since that kept failing: " + f.polls.why
	}
	return ""
}

func (c *Core) noteProblem(problem string) {
	if c.progressOfOrder.Problem == "" {
		c.progressOfOrder.Problem = printable(problem)
	}
}

// mergedForOrder returns the id of the order for which the node has nothing left to merge, or zero.
func (c *Core) mergedForOrder() uint64 {
	if slices.ContainsFunc(c.fellows, func(f *fellow) bool { return len(f.ordered) > 0 }) {
		return 0
	}
	return c.progressOfOrder.ID
}

// mayCheck reports whether both have merged all that they can, and so should be equal.
func (c *Core) mayCheck(f *fellow) bool {
	return len(f.differed) > 0 && f.mergedFor == c.progressOfOrder.ID && c.mergedForOrder() != 0
}

func (c *Core) orderedJobEnded(j *Job) {
	f := j.fellow
	if j.order != c.progressOfOrder.ID || !c.carriesOutOrder() {
		return
	}
	c.progressOfOrder.Bytes += j.Bytes.Load()
	if j.purpose == forOrder {
		c.compared += j.Spans.Fraction()
		f.ordered = f.ordered.Without(j.Spans)
		f.differed = repair.Coarsen(f.differed.Union(j.Comparison.Differed.Without(f.gained)), repair.MaxSpans)
		return
	}
	f.differed = f.differed.Without(j.Spans)
	// A difference is no damage if the fellow has yet to fetch a new write there.
	c.takeLoggedWrites()
	owed := j.owedAtStart.Union(c.accountOf(f.ID).Owed())
	for _, s := range j.Comparison.Unmended {
		if !owed.Overlaps(s) {
			c.noteProblem(fmt.Sprintf("still differs from %s at hashes %d to %d, although each has merged the other's records: one has a damaged record under a sound stamp", f.ID, s.First, s.Last))
			return
		}
	}
}
