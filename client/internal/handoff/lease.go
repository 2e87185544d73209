package handoff

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/ring/lease"
)

// Lease is one grant.
type Lease struct {
	ID       string
	TTL      time.Duration
	revision int64
	// deadline is when an exclusive node stops serving under the lease. It is
	// zero until the lease comes into force, and again once it is given up.
	deadline atomic.Int64
}

// begun reports whether the lease has come into force, and has not been given up.
func (l *Lease) begun() bool { return l.deadline.Load() != 0 }

func (l *Lease) inForce(now time.Duration) bool { return int64(now) < l.deadline.Load() }

// margin is the end of a lease that goes unused. It allows for clocks that run at
// different rates, and for work to stop.
func (l *Lease) margin() time.Duration { return l.TTL / 10 }

type leaseState struct {
	// lease is being renewed.
	lease *Lease
	// abandoned is no longer served under, and has yet to be released.
	abandoned *Lease
	// grantEpoch is the epoch that the coordinator read after the last grant.
	grantEpoch uint64
	// replyEpoch is the epoch of the last reply that brought a standing and a drop list.
	replyEpoch uint64
}

// Call is what to ask of the coordinator.
type Call uint8

// The calls.
const (
	// NoCall says to wait until Call gives another.
	NoCall Call = iota
	Grant
	Renew
	// GiveUp says to release the lease.
	GiveUp
	// Exit says that the node has stopped, and has no lease left.
	Exit
)

// Call returns what to ask of the coordinator next, and about which lease.
func (c *Core) Call() (Call, *Lease) {
	switch {
	case c.lease != nil:
		return Renew, c.lease
	case c.abandoned != nil && c.Settled():
		return GiveUp, c.abandoned
	case c.abandoned == nil && !c.stopping:
		return Grant, nil
	case c.abandoned == nil && c.Settled() && len(c.jobs) == 0:
		return Exit, nil
	}
	return NoCall, nil
}

// Claim returns what to ask for a lease with.
func (c *Core) Claim() lease.Claim { return c.claim }

// Granted takes the answer to a grant that was sent at that time.
func (c *Core) Granted(sent time.Duration, reply *wire.Lease) {
	c.lease = &Lease{ID: reply.ID, revision: reply.Revision}
	c.grantEpoch = reply.Epoch
	c.claim.FirstEpoch = cmp.Or(c.claim.FirstEpoch, reply.Epoch)
	c.replyEpoch = 0
	c.viewOutdated = true
	c.forgetJoin()
	c.Renewed(c.lease, sent, reply)
}

// Renewed takes the answer to a renewal that was sent at that time. Renewals may
// overlap, and their answers may come in any order. Only one sequence of them may
// bring duties: the driver marks the answers of any other as Unchanged.
func (c *Core) Renewed(l *Lease, sent time.Duration, reply *wire.Lease) {
	c.now = c.Gate.clock()
	c.abandonExpiredLease()
	if l != c.lease {
		return
	}
	l.TTL = time.Duration(reply.TTL)
	// A grant that had to wait may be too old to serve under. The first renewal
	// then brings the lease into force.
	deadline := sent + l.TTL - l.margin()
	if deadline > max(time.Duration(l.deadline.Load()), c.now) {
		if !l.begun() {
			c.viewOutdated = true
		}
		l.deadline.Store(int64(deadline))
	}
	if !reply.Unchanged && reply.Epoch >= c.replyEpoch {
		c.replyEpoch = reply.Epoch
		c.noteStanding(reply.Standing)
		c.noteRepairDuties(reply.Pace, reply.Repair)
		c.mayDrop = reply.Drop
		c.mayStartJobs = true
	}
}

// Ended says that a lease is over, or that there is no more to do about ending it.
func (c *Core) Ended(l *Lease) {
	if l == c.lease {
		c.abandonLease()
	}
	if l == c.abandoned {
		c.abandoned = nil
	}
}

// abandonExpiredLease gives an exclusive lease up for good at its deadline, even if
// it could still be renewed: to serve under it again would repeat a fence.
func (c *Core) abandonExpiredLease() {
	if c.lease == nil || !c.exclusive() {
		return
	}
	if c.lease.begun() && !c.lease.inForce(c.now) {
		c.abandonLease()
	}
}

func (c *Core) abandonLease() {
	c.lease.deadline.Store(0)
	c.abandoned = c.lease
	c.lease = nil
	c.viewOutdated = true
	c.endOwnershipOutside(nil)
}
