package transition

import (
	"fmt"
	"slices"

	"github.com/ringward/ringward/ring/lease"
)

// Standing returns where a node stands, and whether the ring knows its disk
// well enough to have it drop anything.
func (s *State) Standing(id string, claim lease.Claim) (standing lease.Standing, mayDrop bool) {
	n, member := s.Ring.Node(id)
	switch {
	case claim.AheadOf(s.Ring):
		return lease.Ahead, false
	case member && claim.Matches(n):
		return lease.Member, true
	case member:
		return lease.Wiped, false
	case s.isExpected(id):
		return lease.Expected, false
	}
	d, remembered := s.departure(id)
	if !remembered {
		return lease.Unknown, false
	}
	return s.standingAfter(d, claim), d.Storage == claim.Storage
}

// isExpected reports whether an open change adds a node.
func (s *State) isExpected(id string) bool {
	return slices.ContainsFunc(s.Open, func(c Change) bool { return c.Batch.Adds(id) })
}

// standingAfter returns where a former member stands, if no change adds it.
func (s *State) standingAfter(d Departure, claim lease.Claim) lease.Standing {
	l := s.Leases[d.ID]
	switch {
	case d.Return == nil && d.Removed && (d.hadDisk(claim) || d.hadProcess(claim)):
		return lease.Left
	case d.Return == nil:
		return lease.Unknown
	case d.Return.isStopping(l):
		return lease.Left
	case d.Return.mustStayUp(l) && !s.isShortOfNodes():
		return lease.Waiting
	}
	return lease.Unknown
}

// hadDisk reports whether a claim is for a disk with which the node was removed.
func (d Departure) hadDisk(claim lease.Claim) bool {
	return !claim.Stateless && (claim.Storage == d.Storage || claim.Storage == d.NewStorage)
}

// hadProcess reports whether a claim comes from a process that ran when the node was removed.
func (d Departure) hadProcess(claim lease.Claim) bool {
	if claim.FirstEpoch == 0 {
		return claim.Stateless // its lease was granted by the first version of Ringward
	}
	return claim.FirstEpoch < d.Epoch
}

// CompleteClaim returns a claim as it is stored with a new lease. A node that gives no
// first epoch is taken for a new process.
func (s *State) CompleteClaim(claim lease.Claim) lease.Claim {
	if claim.FirstEpoch == 0 {
		claim.FirstEpoch = s.Ring.Epoch()
	}
	return claim
}

// WhyOutside says why a node that holds a lease is no member, and how it gets in.
// The words go on from the node's id. They are empty for a member.
func (s *State) WhyOutside(id string) string {
	if s.isMember(id) {
		return ""
	}
	l := s.Leases[id]
	standing, _ := s.Standing(id, l.Claim)
	d, _ := s.departure(id)
	join := fmt.Sprintf("ringward join %s %s=ADDR", s.Ring.Name(), id)
	switch {
	case standing == lease.Ahead:
		return "has seen ranges move after the backup from which the ring was restored: restore again with its ring file"
	case standing == lease.Expected:
		return "is about to join: the change that adds it says what it waits for"
	case standing == lease.Waiting:
		return fmt.Sprintf("was failed over or evicted, and rejoins by itself once it has stayed up for %s; to add it at once: %s", s.timeToStayUp(d.Return), join)
	case standing == lease.Left && d.Return != nil:
		return "has handed its ranges over and is stopping; it rejoins when it is started again"
	case standing == lease.Left && l.Claim.Stateless:
		return "was removed, and stays out while this process runs: restart it, or add it with: " + join
	case standing == lease.Left:
		return "was removed, and stays out while it has this disk: add it with: " + join
	case d.Return != nil:
		return "is back, and is about to rejoin"
	}
	return "has not asked to join, or its join was aborted: add it with: " + join
}
