package transition

import "github.com/ringward/ringward/ring"

// handoffRules says what a ring's handoff mode requires. The rest of the package
// asks these questions, and never which mode a ring has.
type handoffRules struct {
	// nodesHoldLeases: a member is up while it holds a lease. Without leases,
	// requests say who is up.
	nodesHoldLeases bool
	// phasesAwaitNodes: a phase ends once the nodes have done their part. Otherwise
	// it ends after the ring's overlap.
	phasesAwaitNodes bool
	// protectsData: a range moves only if its data can be copied, unless force
	// accepts the loss, and a node is told when it may drop data.
	protectsData bool
	// writesNeedMajority: a write needs a majority of replicas, so the ring must
	// keep enough nodes up.
	writesNeedMajority bool
	// servingEndsWithLease: a node stops serving before its lease can end. Otherwise
	// a node that is down may only be cut off, and still answer callers with an old ring.
	servingEndsWithLease bool
}

func rulesOf(settings ring.Settings) handoffRules {
	switch settings.Handoff {
	case ring.Shared:
		return handoffRules{nodesHoldLeases: true, phasesAwaitNodes: true, protectsData: true, writesNeedMajority: true}
	case ring.Exclusive:
		return handoffRules{nodesHoldLeases: true, phasesAwaitNodes: true, protectsData: true, servingEndsWithLease: true}
	default: // the nodes of a timed ring run no Ringward code
		return handoffRules{}
	}
}

// rules returns the ring's rules. No change can alter them.
func (s *State) rules() handoffRules { return rulesOf(s.Ring.Settings()) }
