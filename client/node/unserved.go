package node

import (
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
)

// Unserved returns what the node should own on an exclusive ring and cannot serve,
// because Acquire fails or takes long, or nil. It must not be modified.
func (n *Node) Unserved() *lease.Unserved {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.core.Unserved()
}

// logUnserved logs each change in what the node cannot serve. It keeps the log short
// when thousands of partitions fail, or an error's text changes with each attempt.
func (n *Node) logUnserved() {
	var logged *lease.Unserved
	for {
		var unserved *lease.Unserved
		var r *ring.Ring
		err := n.await(n.open, func() bool {
			unserved, r = n.core.Unserved(), n.core.Ring()
			return unserved != logged
		})
		if err != nil || n.open.Err() != nil {
			return
		}
		if unserved == nil {
			n.log.Info("no partition waits for a callback any more")
		} else {
			cause := unserved.Causes[0]
			n.log.Warn("cannot serve "+r.NameSpans(unserved.Spans)+"; the others are served, and these are tried again",
				"count", unserved.Count, "error", r.NameSpans(ring.Spans{cause.Span})+": "+cause.Error)
		}
		logged = unserved
		sleep(n.open, n.leaseTTL()/4)
	}
}
