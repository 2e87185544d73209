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
		case standing == lease.Unknown || standing == lease.Member:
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
	var addressed *handoff.Lease
	for pause := n.pauses(); n.open.Err() == nil; {
		var batch change.Batch
		var l *handoff.Lease
		if n.await(n.open, func() bool {
			_, l = n.core.Call()
			me := change.Member{ID: n.config.ID, Fields: change.Fields{Addr: n.config.Addr}}
			switch self, member := n.self(); {
			case n.leaving:
			case n.core.MayJoin() && !n.config.AwaitJoin:
				if n.config.Zone != "" {
					me.Zone = &n.config.Zone
				}
				if n.config.Weight != 0 {
					me.Weight = &n.config.Weight
				}
				batch.Join, n.joinErr = []change.Member{me}, nil
			case member && l != nil && l != addressed && self.Addr != me.Addr:
				batch.Update = []change.Member{me}
			case member:
				addressed = l
			}
			return !batch.Empty()
		}) != nil {
			return
		}
		status, err := n.admin.Submit(n.open, n.config.Ring, batch, 0)
		if err != nil && !rest.Final(err) {
			sleep(n.open, pause.NextBackOff())
			continue
		}
		if n.update(func() { n.core.Asked(l) }); batch.Update != nil {
			addressed = l
		}
		n.tasks.Go(func() {
			if err := n.outcome(n.open, status, err); err != nil && n.open.Err() == nil {
				n.log.Error("the node's change failed", "change", batch.Summary(), "error", err)
				n.update(func() {
					// A join that went with its lease is asked for again.
					if _, now := n.core.Call(); now == l {
						n.joinErr = err
					}
				})
			}
		})
	}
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
// call Close afterwards. The last node that keeps data cannot leave this way. If
// ctx ends first, the change goes on.
func (n *Node) Leave(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(n.open, cancel)()
	var held ring.Spans
	n.update(func() { n.leaving, held = true, n.core.Spans() })
	status, err := backoff.Retry(ctx, func() (change.Status, error) {
		status, err := n.admin.Submit(ctx, n.config.Ring, change.Batch{Leave: []string{n.config.ID}}, 0)
		if rest.Final(err) {
			err = backoff.Permanent(err)
		}
		return status, err
	}, backoff.WithBackOff(n.pauses()), backoff.WithMaxElapsedTime(0))
	if err = n.outcome(ctx, status, err); err == nil {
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
