package node

import (
	"context"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/handoff"
	"github.com/ringward/ringward/ring"
)

// Ownership is a part of an exclusive ring that this node alone serves.
//
// On a balanced ring, Acquire and Release are given whole partitions, one each.
// On a tokens ring a range can split, so Release may name part of what Acquire
// did; narrow the Span of a copy to follow the rest.
type Ownership struct {
	ring.Span
	// Partition is the partition's number, or -1 unless the ring is balanced.
	Partition int
	Fence     guard.Fence

	node *Node
}

// ownershipContext is a context to cancel when an ownership ends.
type ownershipContext struct {
	owned  handoff.Ownership
	cancel context.CancelFunc
}

// Context returns a context that is cancelled when any of o stops being owned,
// which is before Release is called. Call cancel when the work ends sooner. A
// process that was paused learns of the end late, so give Fence to any resource
// outside the node.
func (o Ownership) Context(parent context.Context) (ctx context.Context, cancel context.CancelFunc) {
	ctx, cancel = context.WithCancel(parent)
	entry := &ownershipContext{owned: handoff.Ownership{Span: o.Span, Fence: o.Fence}, cancel: cancel}
	n := o.node
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.core.Owns(entry.owned) {
		cancel()
		return ctx, cancel
	}
	n.ownershipContexts[entry] = struct{}{}
	context.AfterFunc(ctx, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.ownershipContexts, entry)
	})
	return ctx, cancel
}

// cancelLostOwnerships needs the lock.
func (n *Node) cancelLostOwnerships() {
	if n.checkedLosses == n.core.Losses {
		return
	}
	n.checkedLosses = n.core.Losses
	for entry := range n.ownershipContexts {
		if !n.core.Owns(entry.owned) {
			entry.cancel()
		}
	}
}

func (n *Node) ownership(span ring.Span, fence guard.Fence) Ownership {
	o := Ownership{Span: span, Partition: -1, Fence: fence, node: n}
	partitions := n.client.Ring().NumPartitions()
	if partitions > 0 {
		o.Partition = ring.Partition(span.First, partitions)
	}
	return o
}

func (n *Node) ownerships(owned []handoff.Ownership) []Ownership {
	list := make([]Ownership, len(owned))
	for i, o := range owned {
		list[i] = n.ownership(o.Span, o.Fence)
	}
	return list
}

// Owned returns what the node serves now on an exclusive ring, in order: one
// Ownership for each partition whose Acquire has succeeded. The list may be out of
// date at once, so work on a partition under its Context.
func (n *Node) Owned() []Ownership {
	n.mu.Lock()
	owned := n.core.Owned()
	n.mu.Unlock()
	return n.ownerships(owned)
}

// runCallbacks makes the calls of an Acquire or a Release job.
func (n *Node) runCallbacks(ctx context.Context, j *handoff.Job) {
	for owned := j.Callback(); owned != nil; owned = j.Callback() {
		var err error
		switch {
		case j.Kind == handoff.Acquire && n.config.Acquire != nil:
			callCtx, cancel := context.WithCancel(ctx)
			err = n.config.Acquire(callCtx, n.ownerships(owned))
			cancel()
		case j.Kind == handoff.Release && n.config.Release != nil:
			n.config.Release(n.ownerships(owned))
		}
		j.CallbackReturned(err)
	}
}
