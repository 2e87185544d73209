package handoff

import (
	"slices"
	"strings"
	"time"

	"github.com/ringward/ringward/ring"
)

// Abandon is for a node that has been stopped, and cannot wait for its requests and
// jobs any longer. It ends the renewals, and the gate lets no exclusive request be
// answered. The lease is still released only once the node has settled. Until then it
// can only run out, so the next owner waits as it does for a process that is paused.
func (c *Core) Abandon() {
	if c.lease != nil {
		c.abandonLease()
	}
}

// Unfinished names the work that a stopped node waits for, or is empty.
func (c *Core) Unfinished() string {
	var names []string
	for _, j := range c.jobs {
		names = append(names, "its "+j.String())
	}
	if len(c.draining) > 0 {
		names = append(names, "a request")
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), " and ")
}

// LeaseLeft returns how long the node may still count on a lease without a renewal.
func (c *Core) LeaseLeft(l *Lease) time.Duration {
	return time.Duration(l.deadline.Load()) - c.Gate.clock()
}

// ShouldHandOver reports whether the node should give its ranges away before it
// stops. A joiner that has yet to copy them just stops, and its join is aborted. A member
// with no ranges leaves too, or it would be taken for one that crashed. A ring that is
// held after a restore moves nothing.
func (c *Core) ShouldHandOver() bool {
	if !c.claim.Stateless || c.lease == nil || c.ring == nil || c.ring.Held() != 0 {
		return false
	}
	self, member := c.claim.Member(c.ring, c.Gate.id)
	hasCopied := c.report.Copied >= c.ring.Epoch() || c.ring.Phase() == ring.Cutover
	return member && (self.State != ring.Joining || hasCopied)
}
