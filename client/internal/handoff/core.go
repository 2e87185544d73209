// Package handoff is all that a node decides: what it admits, what it clears,
// copies, drops, acquires and releases, and what it reports. It does no I/O,
// starts no goroutine and is given its clock, so the simulation runs it as it
// is. A driver tells it what happened, calls Next, and runs the jobs.
package handoff

import (
	"slices"
	"time"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
)

// Config is what a core starts from.
type Config struct {
	ID    string
	Claim lease.Claim
	Disk  Disk
	// Copies is how many copies may run at once.
	Copies int
	// Clock is monotonic, and Drained asks for a call of Next. Both are called
	// from the goroutines that use the Gate.
	Clock   func() time.Duration
	Drained func()
}

// Core is one node's state. It is not safe for concurrent use.
type Core struct {
	Gate Gate

	claim     lease.Claim
	disk      Disk
	maxCopies int
	stopping  bool

	// newest is the last epoch offered, and ring the one that is enforced.
	newest, ring *ring.Ring
	duties       lease.Duties
	mine         ring.Spans
	leasing

	// closing are the closed terms that still have requests.
	closing []*Term
	// stale says that the gate's view must be rebuilt, and due that there may be
	// jobs to start.
	stale, due bool
	report     lease.Report

	scheduler
	cleaning
	copying
	owning
}

// New returns a core that serves nothing yet.
func New(config Config) *Core {
	c := &Core{claim: config.Claim, disk: config.Disk, maxCopies: config.Copies}
	c.Gate.id, c.Gate.clock, c.Gate.drained = config.ID, config.Clock, config.Drained
	return c
}

// Ring returns the epoch that the node enforces, or nil.
func (c *Core) Ring() *ring.Ring { return c.ring }

// Spans returns the hashes that the node has a part in.
func (c *Core) Spans() ring.Spans { return c.mine }

// Offer tells the core of an epoch. It may skip some.
func (c *Core) Offer(r *ring.Ring) {
	if c.newest == nil || r.Epoch() > c.newest.Epoch() {
		c.newest = r
	}
}

// Stop makes the node serve nothing more, and then give its lease up.
func (c *Core) Stop() { c.stopping, c.stale = true, true }

// Next brings the gate and the report up to date, and returns the jobs to start
// and to cancel. Every job, cancelled or not, must be ended by Finished.
func (c *Core) Next() (start, cancel []*Job) {
	c.now = c.Gate.clock()
	c.expire()
	c.adopt()
	c.noteUp()
	if c.ring != nil {
		if c.stale {
			c.stale, c.due = false, true
			c.disown()
			c.cancelObsolete()
			c.enforce()
		}
		before := len(c.closing)
		c.closing = slices.DeleteFunc(c.closing, func(t *Term) bool { return t.state.Load() == closed })
		if c.retryDue() || c.due || len(c.closing) < before {
			c.due = false
			c.schedule()
		}
		c.acknowledge()
	}
	if c.stopping && c.lease != nil && c.Settled() {
		c.abandon()
	}
	start, cancel, c.started, c.cancelled = c.started, c.cancelled, nil, nil
	return start, cancel
}

// Wake returns when to call Next again if nothing happens, or zero for never.
func (c *Core) Wake() (at time.Duration) {
	sooner := func(t time.Duration) {
		if t > c.now && (at == 0 || t < at) {
			at = t
		}
	}
	if c.lease != nil && c.exclusive() {
		sooner(time.Duration(c.lease.deadline.Load()))
	}
	for _, r := range c.retries {
		sooner(r.at)
	}
	return at
}

func (c *Core) exclusive() bool {
	return c.newest != nil && c.newest.Settings().Handoff == ring.Exclusive
}

// adopt takes up the newest epoch, once the disk has a record of its moves.
func (c *Core) adopt() {
	r := c.newest
	if r == c.ring || c.stopping || c.running(Persist) || c.waiting(Persist, "") {
		return
	}
	// Before that epoch, the ring may be older than one that this disk has served.
	if c.ring == nil && (c.floor == 0 || r.Epoch() < c.floor) {
		return
	}
	duties := lease.NewIndex(r).Duties(c.Gate.id, c.claim)
	if disk, differs := c.disk.after(r, &duties); differs && !c.claim.Stateless {
		c.start(&Job{Kind: Persist, Disk: disk, ring: r, duties: duties})
		return
	}
	c.take(r, duties)
}

func (c *Core) take(r *ring.Ring, duties lease.Duties) {
	c.ring, c.duties, c.mine, c.stale = r, duties, nil, true
	for _, s := range duties.Serve {
		c.mine = c.mine.Add(s.Span)
	}
	c.planCleaning()
	c.planCopies()
}

// serving reports whether the node may admit anything at all. A shared ring's
// node needs no lease for that, once it has had one.
func (c *Core) serving() bool {
	if c.stopping || !c.exclusive() {
		return !c.stopping
	}
	return c.lease != nil && c.lease.deadline.Load() != 0 && c.ring.Epoch() >= c.floor
}

// enforce gives the gate a new view, and closes the terms that are not in it.
func (c *Core) enforce() {
	var old []*Term
	if v := c.Gate.view.Load(); v != nil {
		old = v.terms
	}
	terms, gone := make([]*Term, 0, len(c.duties.Serve)), []*Term(nil)
	add := func(r rules) {
		for len(old) > 0 && old[0].First <= r.First && old[0].rules != r {
			gone, old = append(gone, old[0]), old[1:]
		}
		if len(old) > 0 && old[0].rules == r {
			terms, old = append(terms, old[0]), old[1:]
		} else {
			terms = append(terms, &Term{rules: r})
		}
	}
	if c.serving() {
		unready := c.unready()
		for _, s := range c.duties.Serve {
			r := rules{Span: s.Span, version: s.Version, ops: opsOf(s.Role), forwards: s.Forward != nil}
			r.raised = lease.RaisedQuorum(c.ring, c.ring.RouteOfHash(s.First)) != 0
			if unready.Overlaps(s.Span) {
				r.ops, r.soon = 0, r.ops
			}
			if c.exclusive() {
				r.lease = c.lease
			}
			if c.exclusive() && s.Read {
				c.byOwnership(r, add)
			} else {
				add(r)
			}
		}
	}
	c.Gate.view.Store(newView(c.ring, terms))
	for _, t := range append(gone, old...) {
		if t.state.Or(closed) != 0 {
			c.closing = append(c.closing, t)
		}
	}
}

func opsOf(role lease.Role) (ops guard.Op) {
	if role.Read {
		ops |= guard.Read
	}
	if role.Write {
		ops |= guard.Write
	}
	if role.Receive {
		ops |= guard.Forward
	}
	return ops
}

// unfinished returns the spans that have requests admitted under older rules.
func (c *Core) unfinished() (spans ring.Spans) {
	for _, t := range c.closing {
		spans = append(spans, t.Span)
	}
	return spans.Union(nil)
}

// Settled reports whether nothing that the node did under older rules goes on.
func (c *Core) Settled() bool {
	return len(c.closing) == 0 && len(c.ending) == 0 && !slices.ContainsFunc(c.jobs, func(j *Job) bool {
		return j.Kind == Release || j.obsolete && (j.Kind == Export || j.Kind == Acquire)
	})
}

func (c *Core) acknowledge() {
	if !c.Settled() || len(c.toClear) > 0 || c.stopping {
		return
	}
	c.report.Ack = c.ring.Epoch()
	if c.copied() {
		c.report.Copied = c.ring.Epoch()
	}
}

// Report returns what to say with the next renewal.
func (c *Core) Report() lease.Report {
	report := c.report
	report.Progress = c.progress
	for _, j := range c.jobs {
		if (j.Kind == Clear || j.Kind == Copy) && !j.obsolete {
			report.Progress += j.Progress.Load()
		}
	}
	if len(c.retries) > 0 {
		report.Error = c.retries[0].why
	}
	return report
}
