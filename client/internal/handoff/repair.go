package handoff

import (
	"slices"
	"time"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/repair"
	"github.com/ringward/ringward/ring"
)

// purpose is why a Repair job runs.
type purpose uint8

const (
	forCatchUp purpose = iota
	forOrder
	forCheck
	forRoutine
)

// RepairJob is the part of a Job that repair uses.
type RepairJob struct {
	// Comparison says what a Repair merges. A Copy has one if the node has the spans
	// from another source already. The driver takes it step by step to its end.
	Comparison *repair.Comparison
	// Poll is what a Poll asks, and Offer is for the driver to put the answer in.
	Poll  repair.Poll
	Offer repair.Offer
	// Debts is for the driver to fill once a Copy is complete, from the source's
	// Core.Debts. If it could not ask, it sets DebtsUnknown.
	Debts        []repair.Debt
	DebtsUnknown bool
	// FailsQuietly says that a failure is not worth logging.
	FailsQuietly bool

	fellow  *fellow
	purpose purpose
	// order is the one that the job is for, and owedAtStart what the fellow was owed then.
	order       uint64
	owedAtStart ring.Spans
	// seenProgress is the job's Progress, as it has been since progressedAt.
	seenProgress            uint64
	startedAt, progressedAt time.Duration
}

// Share admits another replica's look at some spans, for digests or for records, or
// says why not. The job is cancelled as soon as a range of it changes.
func (c *Core) Share(ticket *guard.Ticket, spans ring.Spans) (*Job, Verdict) {
	return c.admitReading(Share, ticket, spans)
}

// checkShare requires that the node has a complete replica of the spans, and that
// version is the highest of theirs, as the other replica sees them.
func (c *Core) checkShare(spans ring.Spans, version uint64) (_ Verdict, ok bool) {
	if c.ring.Epoch() < version {
		return checkVersion(version, c.ring.Epoch())
	}
	if highest := c.highestVersion(spans); highest > version {
		return checkVersion(version, highest)
	}
	if !c.serving() || !c.held.Covers(spans...) {
		return refuse("the node has no replica of these ranges now"), false
	}
	return Verdict{}, true
}

func (c *Core) highestVersion(spans ring.Spans) (highest uint64) {
	for _, s := range spans {
		for rg := range c.ring.Within(s) {
			highest = max(highest, rg.Version)
		}
	}
	return highest
}

// repairStillWanted ends a Repair when its ranges change. No phase waits for that, but
// a drop or a clear there does.
func (c *Core) repairStillWanted(j *Job) bool {
	return !c.stopping && j.Source == j.fellow.Peer && c.highestVersion(j.Spans) == j.Version
}

// mergesOrReads reports whether a job may share a range with others of which that is true.
func (j *Job) mergesOrReads() bool {
	repairs := j.Kind == Repair || j.Kind == Share
	moves := j.Kind == Copy || j.Kind == Export
	return repairs || (moves && !j.obsolete)
}

// startRepairs runs one job to catch up and one to compare. With more, the same missing
// record would come from each fellow.
func (c *Core) startRepairs() {
	for _, p := range []purpose{forCatchUp, forOrder, forCheck, forRoutine} {
		f := c.nextFellowFor(p)
		if f == nil || c.slotIsTaken(p) {
			continue
		}
		idle := c.workFor(p, f).Without(c.busySpans((*Job).mergesOrReads))
		if len(idle) > 0 {
			c.startRepair(p, f, c.portions.Next(idle, c.assigned.Fraction()))
		}
	}
}

// workFor returns what could be merged from a fellow now.
func (c *Core) workFor(p purpose, f *fellow) ring.Spans {
	switch {
	case p == forCatchUp && f.offer != nil:
		return f.offer.toMerge
	case p == forOrder:
		return f.ordered
	case p == forCheck && c.mayCheck(f):
		return f.differed
	case p == forRoutine && c.now >= c.restUntil:
		return f.routine
	}
	return nil
}

// nextFellowFor returns the one that has waited longest, or nil.
func (c *Core) nextFellowFor(p purpose) (next *fellow) {
	for _, f := range c.fellows {
		canAnswer := f.Up && !f.takesNoPart && f.merges.mayStart(c.now)
		if canAnswer && len(c.workFor(p, f)) > 0 && (next == nil || f.merges.notBefore < next.merges.notBefore) {
			next = f
		}
	}
	return next
}

// slotIsTaken does not count a job that has stopped making progress, or a fellow
// that hangs would keep the node from the others.
func (c *Core) slotIsTaken(p purpose) bool {
	return slices.ContainsFunc(c.jobs, func(j *Job) bool {
		sameSlot := j.Kind == Repair && (j.purpose == forCatchUp) == (p == forCatchUp)
		return sameSlot && c.now-j.progressedAt < c.pollInterval()
	})
}

func (c *Core) startRepair(p purpose, f *fellow, portion ring.Spans) {
	j := &Job{Kind: Repair, Spans: portion, Version: c.highestVersion(portion), Source: f.Peer}
	j.RepairJob = RepairJob{fellow: f, purpose: p, order: c.order.ID, startedAt: c.now, progressedAt: c.now}
	j.Comparison = repair.ComparePortion(portion)
	if p == forCheck {
		j.Comparison = repair.CheckPortion(portion)
		j.owedAtStart = c.accountOf(f.ID).Owed()
	}
	f.merges.begin(j)
	c.start(j)
}

// watchRepairJobs cancels a job that has made no progress for phase_timeout.
func (c *Core) watchRepairJobs() {
	limit := time.Duration(c.ring.Settings().PhaseTimeout)
	for _, j := range c.jobs {
		if j.Kind != Repair || j.obsolete {
			continue
		}
		if progress := j.Progress.Load(); progress != j.seenProgress {
			j.seenProgress = progress
			j.progressedAt = c.now
		}
		if c.now-j.progressedAt >= limit {
			c.cancel(j)
			merges := &j.fellow.merges
			merges.failed(c.now, "one of the two stores has done nothing for "+limit.String())
			merges.firstFailure = min(merges.firstFailure, j.progressedAt)
		}
	}
}

func (c *Core) repairEnded(j *Job, err error) {
	f := j.fellow
	f.merges.running = nil
	if j.obsolete {
		return
	}
	if err != nil {
		f.merges.failed(c.now, err.Error())
		return
	}
	f.merges = attempts{notBefore: c.now}
	c.portions.Learn(j.Spans, j.Comparison.Bytes)
	switch j.purpose {
	case forCatchUp:
		if f.offer != nil {
			f.offer.toMerge = f.offer.toMerge.Without(j.Spans)
		}
	case forRoutine:
		f.routine = f.routine.Without(j.Spans)
		c.restUntil = c.now + (c.now - j.startedAt) // so it takes at most half of the store's time
	default:
		c.orderedJobEnded(j)
	}
}
