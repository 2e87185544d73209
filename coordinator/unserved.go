package coordinator

import (
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
)

// logUnserved logs that a node has begun or ceased to have partitions that it cannot
// serve. What changes in between is in the ring's status, and in the node's own log.
func (c *Coordinator) logUnserved(r *ring.Ring, node string, before, after *lease.Unserved) {
	switch {
	case before == nil && after != nil:
		cause := after.Causes[0]
		c.log.Warn("a node cannot serve "+r.NameSpans(after.Spans), "ring", r.Name(), "node", node,
			"error", r.NameSpans(ring.Spans{cause.Span})+": "+cause.Error)
	case before != nil && after == nil:
		c.log.Info("a node serves all its partitions again", "ring", r.Name(), "node", node)
	}
}
