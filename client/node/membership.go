package node

import (
	"context"
	"errors"
	"fmt"

	"github.com/ringward/ringward/client/internal/handoff"
	"github.com/ringward/ringward/client/internal/rest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
)

// ErrLeft means that the node was removed from the ring. It stays out while it has the
// same disk or process; an operator can join it again.
var ErrLeft = errors.New("the node has left the ring, and does not rejoin by itself: add it with ringward join")

var errJoinEnded = errors.New("the node's join was aborted, and ringward status says why: restart the node, or add it with ringward join")

// Standing returns where the node stands with the ring, as last heard.
func (n *Node) Standing() lease.Standing {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.core.Standing()
}

// Ready returns once the node is a member at its address and has all its ranges. In a
// long join that is after the first wave, and more ranges follow.
// It fails if the node's join does, or with ErrLeft.
func (n *Node) Ready(ctx context.Context) error {
	var failure error
	err := n.await(ctx, func() bool {
		if n.isReady() {
			return true
		}
		failure = n.membershipFailure()
		return failure != nil
	})
	if err != nil {
		return fmt.Errorf("node %s is not ready, with standing %s: %w", n.config.ID, n.Standing(), err)
	}
	return failure
}

// self returns the node as the enforced epoch has it, and whether it is a member.
// This and the two functions below need the lock.
func (n *Node) self() (_ ring.Node, member bool) {
	if n.core.Ring() == nil {
		return ring.Node{}, false
	}
	return n.core.Claim().Member(n.core.Ring(), n.config.ID)
}

func (n *Node) isReady() bool {
	self, member := n.self()
	joined := member && self.State != ring.Joining
	return joined && self.Up && self.Addr == n.config.Addr
}

// membershipFailure says why waiting will not make the node ready, or is nil if it may.
func (n *Node) membershipFailure() error {
	self, member := n.self()
	standing := n.core.Standing()
	switch {
	case standing == lease.Left && !n.config.AwaitJoin:
		return ErrLeft
	case n.core.JoinEnded() && !n.config.AwaitJoin:
		return errJoinEnded
	case member && self.Addr != n.config.Addr:
		return n.addrErr
	case standing == lease.Unknown && !n.core.MayJoin():
		return n.joinErr
	}
	return nil
}

// membership is what keepMembership remembers.
type membership struct {
	// addrSettled is the last lease under which the node found its address right, or
	// asked to correct it. It asks once for each, so it never fights with an operator.
	addrSettled *handoff.Lease
	// logged is the last lease under which the node logged errJoinEnded.
	logged *handoff.Lease
}

// keepMembership asks to join, and to correct the node's address.
func (n *Node) keepMembership() {
	var m membership
	pause := n.newBackOff()
	failing := false
	for n.open.Err() == nil {
		var batch change.Batch
		var l *handoff.Lease
		err := n.await(n.open, func() bool {
			_, l = n.core.Call()
			batch = n.nextOwnChange(&m, l)
			return !batch.Empty()
		})
		if err != nil {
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
			m.addrSettled = l
		}
		n.tasks.Go(func() { n.noteOutcome(batch, l, n.awaitChange(status, err)) })
	}
}

// nextOwnChange returns what the node should ask for under its lease l, or an empty
// batch. It needs the lock.
func (n *Node) nextOwnChange(m *membership, l *handoff.Lease) change.Batch {
	self, member := n.self()
	wantsToJoin := !n.config.AwaitJoin && n.leaves == 0
	mayCorrectAddr := l != nil && l != m.addrSettled
	switch {
	case wantsToJoin && n.core.MayJoin():
		n.joinErr = nil
		return change.Batch{Join: []change.Member{n.asJoiner()}}
	case wantsToJoin && n.core.JoinEnded() && l != m.logged:
		m.logged = l
		n.log.Error("the node is not a member", "error", errJoinEnded)
	case member && self.Addr != n.config.Addr && mayCorrectAddr:
		n.addrErr = nil
		return change.Batch{Update: []change.Member{{ID: n.config.ID, Fields: change.Fields{Addr: n.config.Addr}}}}
	case member:
		m.addrSettled = l
	}
	return change.Batch{}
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
		_, current := n.core.Call()
		switch {
		case current != l: // it is asked for again under the next lease
		case batch.Join != nil:
			n.joinErr = err
		default:
			n.addrErr = err
		}
	})
}

// awaitChange takes what Submit returned, waits for the change to end, and fails
// unless it is done.
func (n *Node) awaitChange(status change.Status, submitErr error) error {
	if submitErr != nil {
		return submitErr
	}
	status, err := n.admin.Await(n.open, n.config.Ring, status)
	if err == nil && status.State != change.Done {
		err = fmt.Errorf("change %d %s: %s", status.ID, status.State, status.Error)
	}
	return err
}
