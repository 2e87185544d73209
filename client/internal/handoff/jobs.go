package handoff

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/ringward/ringward/client/internal/purge"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
)

// Kind is what a job does.
type Kind string

// The kinds of job.
const (
	Persist Kind = "persist" // write Disk durably
	Clear   Kind = "clear"   // delete Spans, which are incoming
	Drop    Kind = "drop"    // delete Spans, which others own
	Copy    Kind = "copy"    // merge Spans in from Source, under Version
	Export  Kind = "export"  // send Spans to a node that copies
	Poll    Kind = "poll"    // ask Source what the node may have missed
	Repair  Kind = "repair"  // merge what differs in Spans from Source, under Version
	Share   Kind = "share"   // send digests or records of Spans to a node that compares
	Purge   Kind = "purge"   // lead Round to its end
	Prepare Kind = "prepare" // raise floors or store deletes in Spans, for a purge
	Remove  Kind = "remove"  // remove deletes from Spans, for a purge
	Acquire Kind = "acquire" // begin to own Owned, by the calls that Callback asks for
	Release Kind = "release" // cease to own Owned, likewise
)

// Job is work for the driver.
type Job struct {
	Kind    Kind
	Spans   ring.Spans
	Version uint64
	Source  lease.Peer
	Owned   []Ownership
	Disk    Disk
	// Progress is for the driver to raise while the job runs.
	Progress atomic.Uint64
	// Bytes is for the driver to raise as a Copy or a Repair receives data.
	Bytes atomic.Uint64
	RepairJob
	// Round is that of a Purge.
	Round *purge.Round

	// silentSince is since when a Copy has waited for its source's data, or zero.
	silentSince atomic.Int64
	// stalled says that it has waited for longer than the stall limit.
	stalled bool
	// obsolete says that the job has been cancelled, and cancelledAt when.
	obsolete    bool
	cancelledAt time.Duration
	// ring and duties are what to adopt after a Persist.
	ring   *ring.Ring
	duties lease.Duties
	// lease is the one that an Acquire or a Poll runs under.
	lease *Lease
	// callbacks are the calls of an Acquire or a Release. The core narrows such a job's
	// Spans and Owned while it runs, so its goroutine must not read them.
	callbacks *callbackQueue
	// ranges are those of a Copy.
	ranges []*incomingRange
	// incoming says that the node is no owner yet of some of them.
	incoming bool
}

func (j *Job) String() string {
	switch j.Kind {
	case Copy, Repair:
		return string(j.Kind) + " from " + j.Source.ID
	case Poll:
		return "poll of " + j.Source.ID
	case Share:
		return "export for a repair"
	}
	return string(j.Kind)
}

func (j *Job) countsAsProgress() bool { return !j.obsolete && (j.Kind == Clear || j.Kind == Copy) }

// isRetriedByScheduler leaves out what another node asks for again, and repair and purge,
// whose failures hold up no change and so must not be reported as if they did.
func (j *Job) isRetriedByScheduler() bool {
	isForPurge := j.Kind == Purge || j.Kind == Prepare || j.Kind == Remove
	return j.Kind != Export && j.Kind != Share && j.fellow == nil && !isForPurge
}

// actsAsFormerOwner reports whether the job uses a range as its owner, although the
// node's duties have moved on.
func (j *Job) actsAsFormerOwner() bool {
	return j.Kind == Release || j.obsolete && (j.Kind == Export || j.Kind == Acquire)
}

// scheduler keeps the jobs that run, and the pauses after those that failed.
type scheduler struct {
	// now is when the core last read its clock.
	now  time.Duration
	jobs []*Job
	// toStart and toCancel are what Next returns next.
	toStart, toCancel []*Job
	retries           []retry
	// progress is that of the jobs that have ended. What a failed job had done is
	// taken back, except as copyFailed allows.
	progress uint64
}

func (s *scheduler) start(j *Job) {
	s.jobs = append(s.jobs, j)
	s.toStart = append(s.toStart, j)
}

func (s *scheduler) cancel(j *Job) {
	j.obsolete = true
	j.cancelledAt = s.now
	s.toCancel = append(s.toCancel, j)
}

func (s *scheduler) running(kind Kind) bool {
	return slices.ContainsFunc(s.jobs, func(j *Job) bool { return j.Kind == kind })
}

func (c *Core) startJobs() {
	c.startRelease()
	if !c.stopping {
		c.startClear()
		c.startAcquire()
		c.startCopies()
		c.startDrop()
	}
}

// Finished ends a job.
func (c *Core) Finished(j *Job, err error) {
	c.now = c.Gate.clock()
	if j.callbacks != nil {
		c.callbacksEnded(j)
		return
	}
	c.mayStartJobs = true
	c.jobs = slices.DeleteFunc(c.jobs, func(other *Job) bool { return other == j })
	if !j.obsolete && j.isRetriedByScheduler() {
		c.updateRetry(j, err)
	}
	if err == nil && j.countsAsProgress() {
		c.progress += j.Progress.Load() + 1 // also a job that counted nothing is progress
	}
	switch j.Kind {
	case Persist:
		c.persistEnded(j, err)
	case Clear, Drop:
		c.deleteEnded(j, err)
	case Copy:
		c.copyEnded(j, err)
	case Poll:
		c.pollEnded(j, err)
	case Repair:
		c.repairEnded(j, err)
	case Purge:
		c.roundEnded(j, err)
	case Remove:
		c.viewOutdated = true // requests have been waiting for this
	}
}

func (c *Core) persistEnded(j *Job, err error) {
	if err != nil {
		return
	}
	c.disk = j.Disk
	c.claim.DiskEpoch = j.Disk.Epoch
	c.adopt(j.ring, j.duties)
}

// busySpans returns where a new job may not start: where a job runs, a Release is
// due, or requests run under older rules. It leaves out the jobs that mayOverlap
// accepts. A nil mayOverlap accepts none.
func (c *Core) busySpans(mayOverlap func(*Job) bool) ring.Spans {
	var spans ring.Spans
	for _, j := range c.jobs {
		if mayOverlap == nil || !mayOverlap(j) {
			spans = append(spans, j.Spans...)
		}
	}
	for _, o := range c.toRelease {
		spans = append(spans, o.Span)
	}
	return spans.Union(c.drainingSpans())
}

// cancelObsolete stops the jobs that the present duties no longer ask for.
func (c *Core) cancelObsolete(ownable ring.Spans) {
	for _, j := range c.jobs {
		if j.obsolete || c.stillWanted(j, ownable) {
			continue
		}
		c.cancel(j)
		if j.Kind == Acquire {
			c.Losses++
		}
	}
}

func (c *Core) stillWanted(j *Job, ownable ring.Spans) bool {
	switch j.Kind {
	case Clear:
		return !c.stopping && j.Version == c.clearVersion
	case Drop:
		return !c.stopping && !overlap(c.assigned, j.Spans)
	case Copy:
		return !c.stopping && j.Version == c.copyVersion
	case Export, Share:
		_, ok := c.checkReading(j.Kind, j.Spans, j.Version)
		return ok
	case Poll:
		return !c.stopping && j.Source == j.fellow.Peer
	case Repair:
		return c.repairStillWanted(j)
	case Purge:
		return !c.stopping
	case Prepare, Remove:
		_, ok := c.checkPurge(j.Spans, j.Version)
		return ok
	case Acquire:
		return c.acquireStillWanted(j, ownable)
	}
	return true // Persist and Release always run to their end
}

func overlap(a, b ring.Spans) bool { return slices.ContainsFunc(b, a.Overlaps) }
