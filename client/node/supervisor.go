package node

import (
	"net"
	"net/http"
	"time"

	"github.com/ringward/ringward/client/internal/handoff"
)

// This file is for a program whose application is another process. It has to stop that
// process in time, and it starts a new node each time that the process is replaced.

// Deadline returns when all work on o must have stopped, unless the lease is renewed
// before. No other node acquires o until then, except after Release has returned. Each
// renewal moves the time on. Once the lease is not in force, inForce is false, and the
// last time that was returned stands.
func (o Ownership) Deadline() (at time.Time, inForce bool) {
	n := o.node
	n.mu.Lock()
	defer n.mu.Unlock()
	sinceStart, inForce := n.core.WorkDeadline(handoff.Ownership{Span: o.Span, Fence: o.Fence})
	if !inForce {
		return time.Time{}, false
	}
	return n.started.Add(sinceStart), true
}

// Wait returns once the node has been shut down and has let go of its Dir. After a
// Shutdown whose context ended, that is when the last handler or callback has returned.
func (n *Node) Wait() {
	<-n.closing.done
	n.closing.freeing.Wait()
}

// NewHTTPServer returns the Server that Serve runs, for a listener that outlives a node.
// Call its Stop as soon as the last node is closed.
func NewHTTPServer(server *http.Server, listener net.Listener) Server {
	return newHTTPServer(server, listener)
}
