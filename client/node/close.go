package node

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringward/ringward/client/internal/handoff"
	"github.com/ringward/ringward/ring"
)

const (
	// maxDownWait is how long a stopped node waits for the epoch that has it down. None
	// comes while no coordinator leads, or in a new leader's first lease_ttl.
	maxDownWait = 250 * time.Millisecond
	// callersQuiet is how long a stopped node must have had nothing to refuse, before it
	// takes it that its callers have learned.
	callersQuiet = 100 * time.Millisecond
	// maxCallersWait bounds both waits, since some callers never stop asking. It must be
	// well under the time for which client/call keeps away from an owner that is down.
	maxCallersWait = time.Second
)

// closing is what a node keeps about being closed.
type closing struct {
	// begun and servers need the node's lock.
	begun   bool
	servers []Server
	// lastRefusal is when the guard last refused a request, by the node's clock.
	lastRefusal atomic.Int64
	// done is closed once err is set.
	done chan struct{}
	err  error
	// freeing is the rest of a Shutdown whose context has ended.
	freeing sync.WaitGroup
}

// Close is Shutdown, with Config.CloseTimeout as its deadline.
func (n *Node) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), n.config.CloseTimeout)
	defer cancel()
	return n.Shutdown(ctx)
}

// Shutdown closes the node. Keep its handlers served until that returns, or let Serve
// do both. Do not call it from a handler or a callback.
//
// A Stateless node first hands its ranges over; see ErrNotHandedOver. Any other stays a
// member and keeps its ranges; to give them away, call Leave first.
// The node then stops serving, waits for the admitted requests and the callbacks, and
// releases its lease. On an exclusive ring it goes on refusing requests until its callers
// have learned of that.
//
// If ctx ends first, the error names what has not returned, and which may still be
// using the Store. The lease is then left to run out, and Dir stays locked, until that
// has returned or the process has ended. Further calls wait for the first.
func (n *Node) Shutdown(ctx context.Context) error {
	n.mu.Lock()
	first := !n.closing.begun
	n.closing.begun = true
	n.mu.Unlock()
	if first {
		n.closing.err = n.closeInOrder(ctx)
		close(n.closing.done)
		return n.closing.err
	}
	select {
	case <-n.closing.done:
		return n.closing.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (n *Node) closeInOrder(ctx context.Context) error {
	if n.core == nil { // Start failed halfway
		return n.free()
	}
	notHandedOver := n.handOver(ctx)
	n.endOpen()
	n.update(n.core.Stop)
	if err := n.await(ctx, n.hasStopped); err != nil {
		return errors.Join(notHandedOver, n.abandon(ctx))
	}
	if n.exclusive() {
		n.awaitCallers(ctx)
	}
	return errors.Join(notHandedOver, n.stopServers(ctx), n.free())
}

func (n *Node) exclusive() bool { return n.client.Ring().Settings().Handoff == ring.Exclusive }

// hasStopped reports whether all work has ended, and the lease is given up. It needs the lock.
func (n *Node) hasStopped() bool {
	call, _ := n.core.Call()
	return call == handoff.Exit
}

// abandon ends a Shutdown whose ctx has ended. The rest happens once the node has stopped.
func (n *Node) abandon(ctx context.Context) error {
	var unfinished string
	n.update(func() {
		n.core.Abandon()
		unfinished = n.core.Unfinished()
	})
	_ = n.stopServers(ctx) // it would only name the same requests
	n.closing.freeing.Go(func() {
		_ = n.await(n.life, n.hasStopped)
		_ = n.free()
	})
	if unfinished == "" {
		return fmt.Errorf("node %s has stopped, but may not have released its lease: %w", n.config.ID, ctx.Err())
	}
	return fmt.Errorf("node %s has stopped, but %s did not return, so its lease is left to run out: %w", n.config.ID, unfinished, ctx.Err())
}

// awaitCallers waits until callers keep away from a stopped node, which they do once
// their ring has it down. A write that met the closing of the listener would be left in
// doubt. On a shared ring that does not matter, since a write is simply sent again.
func (n *Node) awaitCallers(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, maxCallersWait)
	defer cancel()
	n.awaitDown(ctx)
	quietSince := n.now()
	for ctx.Err() == nil {
		sleep(ctx, quietSince+callersQuiet-n.now())
		lastRefusal := time.Duration(n.closing.lastRefusal.Load())
		if lastRefusal <= quietSince {
			return
		}
		quietSince = lastRefusal
	}
}

func (n *Node) awaitDown(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, maxDownWait)
	defer cancel()
	for r := range n.client.Watch(ctx) {
		if self, _ := r.Node(n.config.ID); !self.Up {
			return
		}
	}
}

// free ends the node's goroutines, and lets go of its connections and its directory.
func (n *Node) free() (err error) {
	if n.core != nil {
		n.wakeTimer.Stop()
		n.load.Close()
	}
	n.endLife()
	n.tasks.Wait()
	if n.client != nil {
		err = n.client.Close()
	}
	if n.admin != nil {
		n.admin.Close()
	}
	if n.config.PeerClient == nil {
		n.peers.CloseIdleConnections()
	}
	if n.dir != nil {
		err = errors.Join(err, n.dir.lock.Unlock())
	}
	return err
}
