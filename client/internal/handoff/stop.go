package handoff

import (
	"slices"
	"strings"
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
