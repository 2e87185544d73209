package ring

import (
	"fmt"
	"slices"
)

// member is a node with what the ring has worked out about it.
type member struct {
	Node
	sum uint64 // nodeChecksum
	// soleOwner is the group of every range that has this node as its only owner.
	soleOwner *group
}

// group is a range's owners with their addresses, in the lists that a lookup
// returns. Ranges and epochs that have the same owners share one group.
type group struct {
	routing
	number uint16 // the place of read[0] in Ring.byNumber, or 0
	owners []string
	sum    uint64 // ownersChecksum
	// mask has the nodeBit of each owner, old or new. It is a one-word Bloom filter:
	// a node whose bit is not set is certainly not in the group.
	mask uint64
}

// routing is the part of a group that a Route answers from.
type routing struct {
	read   []Owner
	moving *movingOwners // nil unless the range moves
}

// movingOwners is the part of a group that only a moving range has.
type movingOwners struct {
	phase           Phase
	next            []string
	write, old, new []Owner
}

func (g *group) hasOwnersOf(rg Range) bool {
	return slices.Equal(g.owners, rg.Owners) && (g.moving != nil) == rg.Moving &&
		(g.moving == nil || slices.Equal(g.moving.next, rg.Next))
}

func (g *group) equal(other *group) bool {
	if g == other {
		return true
	}
	if g.sum != other.sum {
		return false
	}
	if other.moving == nil {
		return g.hasOwnersOf(Range{Owners: other.owners})
	}
	return g.hasOwnersOf(Range{Owners: other.owners, Next: other.moving.next, Moving: true})
}

func newMember(n Node, number uint16) member {
	m := member{Node: n, sum: nodeChecksum(&n)}
	owner, ids := Owner{n.ID, n.Addr}, []string{n.ID}
	m.soleOwner = &group{routing: routing{read: []Owner{owner}}, number: number, owners: ids, sum: ownersChecksum(Range{Owners: ids}), mask: nodeBit(n.ID)}
	return m
}

// groupCache makes the groups of one new epoch, each once.
type groupCache struct {
	ring *Ring
	// old is the index of the epoch before. It is empty for a snapshot.
	old   index
	bySum map[uint64]*group
	// found has the members that the group being made has named so far.
	found []*member
}

// member is Ring.member, but searches only once for a node that is both an old and a new owner.
func (c *groupCache) member(id string) *member {
	for _, m := range c.found {
		if m.ID == id {
			return m
		}
	}
	m := c.ring.member(id)
	if m != nil {
		c.found = append(c.found, m)
	}
	return m
}

// groupOf returns the group for the owners of a range.
func (c *groupCache) groupOf(rg Range) (*group, error) {
	if len(rg.Owners) == 1 && !rg.Moving {
		if m := c.ring.member(rg.Owners[0]); m != nil {
			return m.soleOwner, nil
		}
	}
	sum := ownersChecksum(rg)
	if g := c.bySum[sum]; g != nil && g.hasOwnersOf(rg) {
		return g, nil
	}
	g, err := c.newGroup(rg)
	if err != nil {
		return nil, err
	}
	g.sum, c.bySum[sum] = sum, g
	return g, nil
}

// newGroup shares what lists it can with the group that the range had in the epoch
// before. Lists are most of a large ring's memory, and a phase changes few of them.
func (c *groupCache) newGroup(rg Range) (*group, error) {
	was, wasMoving := c.groupBefore(rg.First)
	var oldBuffer, newBuffer [MaxReplicas]Owner
	g := new(group)
	c.found = c.found[:0]
	oldOwners, oldMask, err := c.appendOwners(oldBuffer[:0], rg.Owners)
	if err != nil {
		return nil, err
	}
	newOwners, newMask, err := c.appendOwners(newBuffer[:0], rg.Next)
	if err != nil {
		return nil, err
	}
	g.mask = oldMask | newMask
	g.owners = shareIDs(oldOwners, was.owners, wasMoving.next)
	g.read = shareOwners(oldOwners, was.read, wasMoving.old, wasMoving.new)
	if rg.Moving {
		m := &movingOwners{phase: c.ring.phase, next: shareIDs(newOwners, wasMoving.next), old: g.read, new: shareOwners(newOwners, wasMoving.new)}
		others := m.new
		if m.phase == Cutover {
			g.read, others = m.new, m.old
		}
		var writeBuffer [2 * MaxReplicas]Owner
		writers := append(writeBuffer[:0], g.read...)
		for _, owner := range others {
			if !slices.Contains(g.read, owner) {
				writers = append(writers, owner)
			}
		}
		m.write = shareOwners(writers, wasMoving.write)
		g.moving = m
	}
	if len(g.read) > 0 {
		g.number = c.member(g.read[0].ID).soleOwner.number
	}
	return g, nil
}

// groupBefore returns both parts of a hash's group in the epoch before. A part
// that it did not have is empty.
func (c *groupCache) groupBefore(hash uint64) (was group, wasMoving movingOwners) {
	if len(c.old.entries) > 0 {
		was = *c.old.entries[c.old.position(hash)].group
	}
	if was.moving != nil {
		wasMoving = *was.moving
	}
	return was, wasMoving
}

// appendOwners appends the members that have these ids, and returns their mask too.
func (c *groupCache) appendOwners(owners []Owner, ids []string) (_ []Owner, mask uint64, err error) {
	for i, id := range ids {
		if slices.Contains(ids[:i], id) {
			return nil, 0, fmt.Errorf("node %q owns one range twice", id)
		}
		m := c.member(id)
		if m == nil {
			return nil, 0, fmt.Errorf("owner %q is not a member", id)
		}
		owners = append(owners, Owner{m.ID, m.Addr})
		mask |= m.soleOwner.mask
	}
	return owners, mask, nil
}

// shareOwners returns the existing list that has these owners, or else a copy of them.
func shareOwners(owners []Owner, existing ...[]Owner) []Owner {
	for _, list := range existing {
		if list != nil && slices.Equal(list, owners) {
			return list
		}
	}
	list := make([]Owner, len(owners))
	copy(list, owners)
	return list
}

// shareIDs is shareOwners for the owners' ids. It returns nil for no owners.
func shareIDs(owners []Owner, existing ...[]string) []string {
	if len(owners) == 0 {
		return nil
	}
	for _, ids := range existing {
		if slices.EqualFunc(ids, owners, func(id string, owner Owner) bool { return id == owner.ID }) {
			return ids
		}
	}
	ids := make([]string, len(owners))
	for i, owner := range owners {
		ids[i] = owner.ID
	}
	return ids
}
