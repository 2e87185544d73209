package lease

import (
	"slices"

	"github.com/ringward/ringward/ring"
)

// Role is what one node does for one range in one epoch. It has nothing to do
// with the role of a credential.
type Role struct {
	// Read and Write say which of the callers' requests the node admits.
	Read  bool `json:"read"`
	Write bool `json:"write"`
	// Source says that others may copy the range from this node.
	Source bool `json:"source,omitempty"`
	// Receive says that the node admits writes that an exclusive range's owner forwards.
	Receive bool `json:"receive,omitempty"`
	// Incoming nodes clear the range in announce.
	Incoming bool `json:"-"`
	// Copies says that the node copies the range in transfer.
	Copies bool `json:"-"`
}

// RoleOf returns a member's role for a range.
func RoleOf(r *ring.Ring, member ring.Node, rg ring.Range) Role {
	old, writable := Holds(member, rg), Writable(r, len(rg.Owners))
	if !rg.Moving {
		return Role{Read: old, Write: old && writable}
	}
	next, cutover := slices.Contains(rg.Next, member.ID), r.Phase() == ring.Cutover
	role := Role{
		Source:   old && r.Phase() == ring.Transfer,
		Incoming: next && !old,
		// When the number of owners changes, those that stay copy too. Going from
		// three owners to five, a write that two of the old have is on no majority
		// of the new.
		Copies: next && (!old || len(rg.Next) != len(rg.Owners)),
	}
	switch {
	case r.Settings().Handoff == ring.Exclusive:
		role.Read, role.Write, role.Receive = old && !cutover, old && !cutover, role.Incoming
	case cutover:
		role.Read, role.Write = next, (old || next) && writable
	default:
		role.Read, role.Write = old, (old || next) && writable
	}
	return role
}

// Holds reports whether a member is an old owner that has the range's data. A
// node that is being rebuilt is listed as an old owner, but its new disk is empty.
func Holds(member ring.Node, rg ring.Range) bool {
	return member.State != ring.Joining && slices.Contains(rg.Owners, member.ID)
}

// Majority is how many of n owners a read or a write needs.
func Majority(n int) int { return n/2 + 1 }

// FewestWithAllWrites is the fewest of n owners that are sure to include one of any
// majority, and so to have every acknowledged write between them. That is half,
// rounded up: two of three, and also two of four.
func FewestWithAllWrites(n int) int { return (n + 1) / 2 }

// Need returns how many distinct old owners a moving range's barrier must hear
// from, and its copies must merge. An owner is waived if it was down when the
// transition began, and the transition goes on without it: by force, or because it
// keeps no data. Need never asks for more owners than are left without those.
func Need(r *ring.Ring, rg ring.Range) int {
	counted := 0
	for _, id := range rg.Owners {
		if owner, _ := r.Node(id); !owner.Waived {
			counted++
		}
	}
	return min(FewestWithAllWrites(len(rg.Owners)), counted)
}
