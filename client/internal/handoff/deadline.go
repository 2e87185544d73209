package handoff

import "time"

// WorkDeadline returns when work on what was acquired must have stopped, unless its
// lease is renewed before. It returns false once that lease is not in force. The time
// lies within the lease's margin, and leaves a quarter of that for the drift of clocks.
func (c *Core) WorkDeadline(o Ownership) (at time.Duration, inForce bool) {
	l := c.lease
	if l == nil || l.revision != o.Fence.Revision || !l.inForce(c.Gate.clock()) {
		return 0, false
	}
	return time.Duration(l.deadline.Load()) + l.margin()*3/4, true
}
