// Package handoff is all that a node decides: what it admits, what it clears,
// copies, drops, acquires and releases, and what it reports. It does no I/O,
// starts no goroutine and is given its clock, so the simulation runs it as it is.
//
// A driver (client/node, or the simulation) tells the Core what has happened, calls
// Next, and runs the jobs that Next returns. Requests go through the Core's Gate.
package handoff

import (
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
)

// Config is what a core starts from.
type Config struct {
	ID    string
	Claim lease.Claim
	Disk  Disk
	// Copies is how many copies may run at once, apart from some that have stalled.
	Copies int
	// CallPerPartition gives each partition its own calls of Acquire and Release.
	CallPerPartition bool
	// Clock is monotonic. The goroutines that use the Gate call it too.
	Clock func() time.Duration
	// Drained asks the driver to call Next. The goroutines that use the Gate call
	// it when the last request under outdated rules has finished, and when many writes
	// have been stored.
	Drained func()
	// Repair is nil unless the node keeps replicas of a shared ring.
	Repair *RepairConfig
	// Purge is nil unless the node's store takes part in purging deletes.
	Purge *PurgeConfig
}

// Core is one node's state. Only its Gate and Forwards are safe for concurrent use.
type Core struct {
	Gate     Gate
	Forwards Forwards

	claim     lease.Claim
	disk      Disk
	maxCopies int
	stopping  bool

	// newest is the last epoch that was offered.
	newest *ring.Ring
	// ring is the epoch that is enforced, and duties are the node's in it.
	ring   *ring.Ring
	duties lease.Duties
	// assigned is the union of the spans in duties.Serve.
	assigned ring.Spans

	// draining are the closed spans that still have requests running.
	draining []*ServedSpan
	// viewOutdated says that the gate's view must be built again.
	viewOutdated bool
	// mayStartJobs says that something has changed which could let a job start.
	mayStartJobs bool
	// report has the epochs that the node has acknowledged and copied.
	report lease.Report
	// storeWatch finds out whether the store blocks forwarded writes.
	storeWatch storeWatch
	hangWatch  hangWatch

	leaseState
	joinState
	scheduler
	deleteState
	repairState
	purgeState
	copyState
	ownershipState
	callbackState
	acquireState
	unservedState
}

// New returns a core that serves nothing yet.
func New(config Config) *Core {
	c := &Core{
		Gate:      Gate{id: config.ID, clock: config.Clock, drained: config.Drained},
		claim:     config.Claim,
		disk:      config.Disk,
		maxCopies: config.Copies,
	}
	c.callsPerPartition = config.CallPerPartition
	c.setUpRepair(config.Repair)
	c.setUpPurge(config.Purge)
	return c
}

// Ring returns the epoch that the node enforces, or nil.
func (c *Core) Ring() *ring.Ring { return c.ring }

// Spans returns the hashes that the node has a part in.
func (c *Core) Spans() ring.Spans { return c.assigned }

// Offer tells the core of an epoch. The core may skip some.
func (c *Core) Offer(r *ring.Ring) {
	if c.newest == nil || r.Epoch() > c.newest.Epoch() {
		c.newest = r
	}
}

// Stop makes the node serve nothing more, and then give its lease up.
func (c *Core) Stop() {
	c.stopping = true
	c.viewOutdated = true
}

// Next brings the gate and the report up to date, and returns the jobs to start
// and to cancel. Every job, cancelled or not, must be ended by Finished.
func (c *Core) Next() (start, cancel []*Job) {
	c.now = c.Gate.clock()
	c.abandonExpiredLease()
	c.adoptNewest()
	c.noteIfUp()
	if c.ring != nil {
		c.followDuties()
	}
	if c.stopping && c.lease != nil && c.Settled() {
		c.abandonLease()
	}
	start, cancel = c.toStart, c.toCancel
	c.toStart, c.toCancel = nil, nil
	return start, cancel
}

func (c *Core) followDuties() {
	c.collectCallbacks()
	if c.viewOutdated {
		c.viewOutdated = false
		c.mayStartJobs = true
		ownable := c.ownable()
		c.endOwnershipOutside(ownable)
		c.forgetFailuresOutside(ownable)
		c.cancelObsolete(ownable)
		c.rebuildView()
	}
	c.watchCallbacks()
	c.leaveLeaseToRunOut()
	c.updateUnserved()
	c.endRetryPause()
	someDrained := c.forgetDrained()
	someRetryDue := c.endElapsedPauses()
	stallsChanged := c.markStalledCopies()
	if c.mayStartJobs || someDrained || someRetryDue || stallsChanged {
		c.mayStartJobs = false
		c.startJobs()
	}
	c.followRepair()
	c.followPurge()
	c.checkStore()
	c.checkHang()
	c.acknowledge()
}

// Wake returns when to call Next again if nothing happens, or zero for never.
func (c *Core) Wake() time.Duration {
	var earliest time.Duration
	consider := func(t time.Duration) {
		if t > c.now && (earliest == 0 || t < earliest) {
			earliest = t
		}
	}
	if c.lease != nil && c.exclusive() {
		consider(time.Duration(c.lease.deadline.Load()))
	}
	for _, r := range c.retries {
		consider(r.at)
	}
	for _, j := range c.jobs {
		consider(c.nextStallCheck(j))
		consider(c.nextCallbackCheck(j))
	}
	consider(c.collectAt)
	consider(c.retryAt)
	consider(c.nextStoreCheck())
	consider(c.nextRepairCheck())
	consider(c.nextPurgeCheck())
	return earliest
}

func (c *Core) exclusive() bool {
	return c.newest != nil && c.newest.Settings().Handoff == ring.Exclusive
}

// adoptNewest begins to enforce the newest epoch. If that moves ranges to or from
// the node, the disk gets a record of it first, and Finished adopts the epoch.
func (c *Core) adoptNewest() {
	r := c.newest
	persisting := c.running(Persist) || c.paused(Persist, noSource)
	if r == c.ring || c.stopping || persisting {
		return
	}
	// The first epoch must be no older than the first grant. An older one may be
	// behind an epoch that this disk served before the restart.
	if c.ring == nil && (c.grantEpoch == 0 || r.Epoch() < c.grantEpoch) {
		return
	}
	duties := lease.NewIndex(r).Duties(c.Gate.id, c.claim)
	if disk, differs := c.disk.after(r, &duties); differs && !c.claim.Stateless {
		c.start(&Job{Kind: Persist, Disk: disk, ring: r, duties: duties})
		return
	}
	c.adopt(r, duties)
}

func (c *Core) adopt(r *ring.Ring, duties lease.Duties) {
	c.ring = r
	c.duties = duties
	c.viewOutdated = true
	c.assigned = nil
	for _, s := range duties.Serve {
		c.assigned = c.assigned.Add(s.Span)
	}
	c.planDeletes()
	c.planCopies()
	c.planFellows()
}

// serving reports whether the node may admit anything at all. A shared ring's
// node needs no lease for that, once it has had one.
func (c *Core) serving() bool {
	if c.stopping {
		return false
	}
	if !c.exclusive() {
		return true
	}
	return c.lease != nil && c.lease.begun() && c.ring.Epoch() >= c.grantEpoch
}
