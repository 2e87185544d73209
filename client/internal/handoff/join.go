package handoff

import (
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
)

// joinState decides whether the node may ask to join. It asks at most once for each
// lease. So a join that somebody aborts stays aborted, and one that was aborted
// for a lost lease is tried again.
type joinState struct {
	standing lease.Standing
	// knownToRing says that, under this lease, the node has been up, expected or
	// removed, or has asked to join.
	knownToRing bool
	// askedToJoin says that the node itself has asked under this lease.
	askedToJoin bool
}

// Standing returns where the node stands, or nothing before its first lease.
func (c *Core) Standing() lease.Standing { return c.standing }

func (c *Core) forgetJoin() {
	c.knownToRing = false
	c.askedToJoin = false
}

// noteStanding does not take lease.Member to mean that the ring knows the node. A
// joiner that restarts in mid-copy is a member until its join is aborted for the
// lease that it lost, and that abort may come just after the next grant.
func (c *Core) noteStanding(standing lease.Standing) {
	c.standing = standing
	switch standing {
	case lease.Expected, lease.Left:
		c.knownToRing = true
	case lease.Wiped:
		c.forgetJoin() // what the ring knows is another disk
	}
}

// noteIfUp looks for an epoch since the grant that has the node up. After one, no
// join is aborted for an earlier lease. A node that is leaving may be in a failover
// that began before its lease, after which it should ask to join.
func (c *Core) noteIfUp() {
	if c.knownToRing || c.ring == nil || c.ring.Epoch() < c.grantEpoch {
		return
	}
	self, member := c.claim.Member(c.ring, c.Gate.id)
	c.knownToRing = member && self.Up && self.State != ring.Leaving
}

// outsideRing reports whether the node runs with a lease, and no change adds it.
func (c *Core) outsideRing() bool {
	return c.lease != nil && c.standing == lease.Unknown && !c.stopping
}

// MayJoin reports whether the node may ask to join.
func (c *Core) MayJoin() bool { return c.outsideRing() && !c.knownToRing }

// JoinEnded reports whether a join that the node did not ask for under this lease,
// but took part in, has ended without making it a member.
func (c *Core) JoinEnded() bool {
	tookPart := c.knownToRing && !c.askedToJoin
	if !tookPart || !c.outsideRing() || c.ring == nil {
		return false
	}
	_, member := c.ring.Node(c.Gate.id)
	return !member
}

// Asked says that the coordinator has answered a join made under a lease.
func (c *Core) Asked(l *Lease) {
	if l == c.lease {
		c.knownToRing = true
		c.askedToJoin = true
	}
}
