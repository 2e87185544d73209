package handoff

import (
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

func (l *Lease) inForce(now time.Duration) bool { return int64(now) < l.deadline.Load() }

// margin is the part of a lease that goes unused, for clocks that run at
// different rates and for work to stop.
const margin = 10

type leasing struct {
	// lease is being renewed, and abandoned has yet to be released.
	lease, abandoned *Lease
	// floor is the epoch that was read after the last grant.
	floor uint64
	// standing is as of the epoch told.
	standing lease.Standing
	told     uint64
	// known says that the ring has heard of the node under this lease, and asked
	// that the node itself has asked to join under it.
	known, asked bool
}

// Call is what to ask of the coordinator.
type Call uint8

// The calls.
const (
	NoCall Call = iota
	Grant
	Renew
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
	c.floor, c.told, c.known, c.stale = reply.Epoch, 0, false, true
	c.asked = false
	c.Renewed(c.lease, sent, reply)
}

// Renewed takes the answer to a renewal that was sent at that time. Answers may
// come in any order, but only one sequence of them may bring duties.
func (c *Core) Renewed(l *Lease, sent time.Duration, reply *wire.Lease) {
	c.now = c.Gate.clock()
	if c.expire(); l != c.lease {
		return
	}
	l.TTL = time.Duration(reply.TTL)
	// A grant that had to wait may be too old to serve under. The first renewal
	// then brings the lease into force.
	deadline, old := sent+l.TTL-l.TTL/margin, time.Duration(l.deadline.Load())
	if deadline > max(old, c.now) {
		l.deadline.Store(int64(deadline))
		c.stale = c.stale || old == 0
	}
	if !reply.Unchanged && reply.Epoch >= c.told {
		c.standing, c.told = reply.Standing, reply.Epoch
		c.noteStanding()
		c.mayDrop, c.due = reply.Drop, true
	}
}

// Ended says that a lease is over, or that there is no more to do about ending it.
func (c *Core) Ended(l *Lease) {
	if l == c.lease {
		c.abandon()
	}
	if l == c.abandoned {
		c.abandoned = nil
	}
}

// expire gives an exclusive lease up for good at its deadline, even if it could
// still be renewed: to serve under it again would repeat a fence.
func (c *Core) expire() {
	if c.lease != nil && c.exclusive() && c.lease.deadline.Load() != 0 && !c.lease.inForce(c.now) {
		c.abandon()
	}
}

func (c *Core) abandon() {
	c.lease.deadline.Store(0)
	c.lease, c.abandoned, c.stale = nil, c.lease, true
	c.endOwnership(nil)
}

// Standing returns where the node stands, or nothing before its first lease.
func (c *Core) Standing() lease.Standing { return c.standing }

// noteStanding works out whether the ring has heard of the node under this lease.
// To be a member is not enough. A joiner that restarts in mid-copy is one until
// its join is aborted for the lease that it lost, and that may come just after
// the next grant. It is safe from that once an epoch has it up: see noteUp.
func (c *Core) noteStanding() {
	switch c.standing {
	case lease.Expected, lease.Left:
		c.known = true
	case lease.Wiped:
		c.known, c.asked = false, false // whatever the ring has heard of is another disk
	}
}

func (c *Core) noteUp() {
	if c.known || c.ring == nil || c.ring.Epoch() < c.floor {
		return
	}
	self, member := c.claim.Member(c.ring, c.Gate.id)
	c.known = member && self.Up
}

func (c *Core) outside() bool { return c.lease != nil && c.standing == lease.Unknown && !c.stopping }

// MayJoin reports whether the node may ask to join. It asks once for each
// lease, so a join that somebody aborts stays aborted, and one that a lost
// lease aborted is tried again.
func (c *Core) MayJoin() bool { return c.outside() && !c.known }

// JoinEnded reports whether a join that the node did not ask for under this lease,
// but took part in, has ended without making it a member.
func (c *Core) JoinEnded() bool {
	if !c.outside() || !c.known || c.asked || c.ring == nil {
		return false
	}
	_, member := c.ring.Node(c.Gate.id)
	return !member
}

// Asked says that the coordinator has answered a join made under a lease.
func (c *Core) Asked(l *Lease) {
	if l == c.lease {
		c.known, c.asked = true, true
	}
}
