package transition

import (
	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring/change"
)

// A stateless node hands its ranges over as it stops, with a leave that names its lease.
// That does no more than its crash would, and the node may come back at once. So any
// number of nodes may do it together, whatever their role.

// checkStopping says why a node may not hand its ranges over.
func (s *State) checkStopping(b *change.Batch) error {
	if b.Stopping == "" {
		return nil
	}
	if len(b.Leave) != 1 || !onlyLeaves(*b) || b.Force {
		return refusal.Invalid.Errorf("stopping goes with the leave of one node, and with nothing else")
	}
	id := b.Leave[0]
	l, held := s.Leases[id]
	if !held || leaseID(l) != b.Stopping {
		return refusal.Conflict.Errorf("node %q does not hold the lease that stopping names: just stop it, and its ranges are failed over", id)
	}
	if !l.Claim.Stateless || !s.isStateless(id) {
		return refusal.Conflict.Errorf("node %q keeps data, so it keeps its ranges while it is stopped: leave stopping out to remove it for good", id)
	}
	removers := s.removers()
	othersStaying := s.countServing(func(other string) bool { return other == id || removers.remove(other) })
	if s.isMember(id) && othersStaying == 0 && !removers.remove(id) {
		return refusal.Forbidden.Errorf("no other member is up to take over from node %q, so it stays a member: just stop it", id)
	}
	return nil
}

// startedAgain reports whether the node of a stopping leave serves under a later lease.
func (s *State) startedAgain(b *change.Batch) bool {
	if b.Stopping == "" {
		return false
	}
	l, serving := s.serving(b.Leave[0])
	return serving && leaseID(l) != b.Stopping
}
