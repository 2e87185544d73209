package availability

import (
	"slices"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/health"
	"github.com/ringward/ringward/ring/lease"
)

// served reports whether a range can be both read and written, if just those nodes
// answer. It follows package client/internal/operation, and the simulation holds the
// two together.
func (f *Facts) served(rg ring.Range, answers func(*member) bool) bool {
	readers := rg.Readers(f.ring.Phase())
	switch f.handoff() {
	case ring.Timed:
		return f.count(readers, answers) > 0
	case ring.Exclusive:
		// The old owner of a moving range answers a write only once the new one has it.
		ownerAnswers := f.count(readers, func(m *member) bool { return answers(m) && !f.awaitsCopy(m, rg) }) > 0
		return ownerAnswers && f.count(rg.Next, answers) == len(rg.Next)
	}
	admitsReads := func(m *member) bool { return answers(m) && lease.RoleOf(f.ring, m.Node, rg).Read }
	admitsWrites := func(m *member) bool { return answers(m) && lease.RoleOf(f.ring, m.Node, rg).Write }
	readable := f.count(readers, admitsReads) >= lease.Majority(len(readers))
	oldOwnersStore := f.count(rg.Owners, admitsWrites) >= lease.WriteQuorum(len(rg.Owners), f.ring.Settings().Replicas)
	newOwnersStore := len(rg.Next) == 0 || f.count(rg.Next, admitsWrites) >= lease.Majority(len(rg.Next))
	return readable && oldOwnersStore && newOwnersStore
}

func (f *Facts) count(ids []string, counts func(*member) bool) int {
	n := 0
	for _, id := range ids {
		if counts(f.members[id]) {
			n++
		}
	}
	return n
}

// awaitsCopy reports whether reads of a range go to a node that is being rebuilt, and
// so does not have it yet.
func (f *Facts) awaitsCopy(m *member, rg ring.Range) bool {
	isOldOwner := slices.Contains(rg.Owners, m.ID)
	hasCopied := rg.Moving && f.ring.Phase() == ring.Cutover
	return f.ring.Settings().Leased() && isOldOwner && !lease.Holds(m.Node, rg) && !hasCopied
}

// silence returns why a node answers no request for a range, or "" if it does. due is
// the newest version that it must have reached.
func (m *member) silence(rg ring.Range, due uint64) health.Cause {
	switch {
	case m.fault == "" && m.reached < rg.Version && rg.Version <= due:
		return health.Lagging
	case m.fault == health.Starting && rg.Version > due && !slices.Contains(rg.Owners, m.ID):
		return "" // an incoming node's first acknowledgement is part of the transition
	}
	return m.fault
}

// problemOf returns why a node is not a whole replica of a range, or "" if it is.
func (f *Facts) problemOf(m *member, rg ring.Range, due uint64) health.Cause {
	silence := m.silence(rg, due)
	switch {
	case silence != "":
		return silence
	case f.awaitsCopy(m, rg):
		return health.Rebuilding
	case m.catchingUp:
		return health.CatchingUp
	}
	return ""
}

// betweenOwners reports whether a range is in the cutover of an exclusive ring, in
// which nobody serves it.
func (f *Facts) betweenOwners(rg ring.Range) bool {
	return rg.Moving && f.ring.Phase() == ring.Cutover && f.handoff() == ring.Exclusive
}

// lacksOwners reports whether a range has fewer owners than replicas asks for, among
// those that reads go to or those that a write counts.
func (f *Facts) lacksOwners(rg ring.Range) bool {
	return len(rg.Readers(f.ring.Phase())) < f.ring.Settings().Replicas || !lease.Writable(f.ring, len(rg.Owners))
}
