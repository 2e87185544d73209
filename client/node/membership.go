package node

import (
	"context"
	"errors"
	"fmt"

	"github.com/cenkalti/backoff/v5"

	"github.com/ringward/ringward/client/internal/handoff"
	"github.com/ringward/ringward/client/internal/rest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
)

// ErrLeft means that the node was removed from the ring. It never rejoins by
// itself; an operator can join it again.
var ErrLeft = errors.New("the node has left the ring, and does not rejoin by itself: add it with ringward join")

var errJoinEnded = errors.New("the node's join was aborted, and ringward status says why: restart the node, or add it with ringward join")

// Standing returns where the node stands with the ring, as last heard.
func (n *Node) Standing() lease.Standing {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.core.Standing()
}

// Ready returns once the node is a member at its address and has all its ranges.
// It fails if the node's join does, or with ErrLeft.
func (n *Node) Ready(ctx context.Context) error {
	var failure error
	err := n.await(ctx, func() bool {
		self, member := n.self()
		switch standing := n.core.Standing(); {
		case member && self.State != ring.Joining && self.Up && self.Addr == n.config.Addr:
			return true
		case standing == lease.Left && !n.config.AwaitJoin:
			failure = ErrLeft
		case n.core.JoinEnded() && !n.config.AwaitJoin:
			failure = errJoinEnded
		case member && self.Addr != n.config.Addr:
			failure = n.addrErr
		case standing == lease.Unknown && !n.core.MayJoin():
			failure = n.joinErr
		}
		return failure != nil
	})
	if err != nil {
		return fmt.Errorf("node %s is not ready, with standing %s: %w", n.config.ID, n.Standing(), err)
	}
	return failure
}

func (n *Node) self() (ring.Node, bool) {
	if n.core.Ring() == nil {
		return ring.Node{}, false
	}
	return n.core.Claim().Member(n.core.Ring(), n.config.ID)
}

// keepMembership asks to join, and to correct the node's address. It corrects it
// once for each lease, so that it never fights with an operator.
func (n *Node) keepMembership() {
	var addressed, warned *handoff.Lease
	var failing bool
	for pause := n.pauses(); n.open.Err() == nil; {
		var batch change.Batch
		var l *handoff.Lease
		if n.await(n.open, func() bool {
			_, l = n.core.Call()
			self, member := n.self()
			wantsToJoin := !n.config.AwaitJoin && n.leaves == 0
			switch {
			case wantsToJoin && n.core.MayJoin():
				batch.Join, n.joinErr = []change.Member{n.asJoiner()}, nil
			case wantsToJoin && n.core.JoinEnded() && l != warned:
				warned = l
				n.log.Error("the node is not a member", "error", errJoinEnded)
			case member && l != nil && l != addressed && self.Addr != n.config.Addr:
				batch.Update, n.addrErr = []change.Member{{ID: n.config.ID, Fields: change.Fields{Addr: n.config.Addr}}}, nil
			case member:
				addressed = l
			}
			return !batch.Empty()
		}) != nil {
			return
		}
		status, err := n.admin.Submit(n.open, n.config.Ring, batch, 0)
		if err != nil && !rest.Final(err) {
			if !failing && n.open.Err() == nil {
				n.log.Warn("cannot submit the node's change; trying again", "change", batch.Summary(), "error", err)
			}
			failing = true
			sleep(n.open, pause.NextBackOff())
			continue
		}
		failing = false
		if batch.Join != nil {
			n.update(func() { n.core.Asked(l) })
		} else {
			addressed = l
		}
		n.tasks.Go(func() { n.noteOutcome(batch, l, n.outcome(n.open, status, err)) })
	}
}

func (n *Node) asJoiner() change.Member {
	me := change.Member{ID: n.config.ID, Fields: change.Fields{Addr: n.config.Addr}}
	if n.config.Zone != "" {
		me.Zone = &n.config.Zone
	}
	if n.config.Weight != 0 {
		me.Weight = &n.config.Weight
	}
	return me
}

// noteOutcome keeps, for Ready, why a change that was submitted under a lease failed.
func (n *Node) noteOutcome(batch change.Batch, l *handoff.Lease, err error) {
	if err == nil || n.open.Err() != nil {
		return
	}
	n.log.Error("the node's change failed", "change", batch.Summary(), "error", err)
	n.update(func() {
		_, now := n.core.Call()
		switch {
		case now != l: // it is asked for again under the next lease
		case batch.Join != nil:
			n.joinErr = err
		default:
			n.addrErr = err
		}
	})
}

// outcome waits for a submitted change, and fails unless it is done.
func (n *Node) outcome(ctx context.Context, status change.Status, err error) error {
	if err == nil {
		status, err = n.admin.Await(ctx, n.config.Ring, status)
	}
	if err == nil && status.State != change.Done {
		err = fmt.Errorf("change %d %s: %s", status.ID, status.State, status.Error)
	}
	return err
}

// Leave gives the node's ranges to the others, and returns once it is drained: it
// owns nothing, and its requests have finished. Keep serving until then, and
// call Close afterwards. A node that keeps data cannot leave this way if it is
// the last, or if fewer nodes than the ring's replicas would be up without it. If
// ctx ends first, the change goes on. If the change fails, the node is as before.
func (n *Node) Leave(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(n.open, cancel)()
	var held ring.Spans
	n.update(func() {
		n.leaves++
		held = n.core.Spans()
	})
	status, err := backoff.Retry(ctx, func() (change.Status, error) {
		status, err := n.admin.Submit(ctx, n.config.Ring, change.Batch{Leave: []string{n.config.ID}}, 0)
		if rest.Final(err) {
			err = backoff.Permanent(err)
		}
		return status, err
	}, backoff.WithBackOff(n.pauses()), backoff.WithMaxElapsedTime(0))
	// The change is followed to its end, also if this call gives up before that.
	ended := make(chan error, 1)
	n.followLeave(status, err, ended)
	select {
	case err = <-ended:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err == nil {
		err = n.await(ctx, func() bool { _, member := n.self(); return !member && n.core.Settled() })
	}
	if err != nil {
		return fmt.Errorf("node %s has not left: %w", n.config.ID, err)
	}
	// The data is safe elsewhere by now. Dropping it needs the new owners' word,
	// which is worth a short wait and no more.
	if n.config.Store != nil && n.client.Ring().NumNodes() > 0 {
		brief, stop := context.WithTimeout(ctx, n.ttl())
		defer stop()
		_ = n.await(brief, func() bool { return n.core.Dropped(held) })
		_ = n.await(ctx, func() bool { return !n.core.Dropping() })
	}
	return nil
}

// followLeave sends the outcome of a leave that was submitted, once it has ended.
// One that fails no longer keeps the node from asking to join.
func (n *Node) followLeave(status change.Status, err error, ended chan<- error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.open.Err() != nil { // Close may be waiting for the tasks already
		ended <- ErrClosed
		return
	}
	n.tasks.Go(func() {
		err := n.outcome(n.open, status, err)
		if err != nil {
			n.update(func() { n.leaves-- })
		}
		ended <- err
	})
}
