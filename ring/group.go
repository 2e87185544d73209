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
	first  Owner  // read[0], without the extra load
	number uint16 // first's place in Ring.byNumber
	read   []Owner
	moving *movingOwners // nil unless the range moves
	owners []string
	sum    uint64 // ownersChecksum
	// mask has the nodeBit of each owner, old or new. It is a one-word Bloom filter:
	// a node whose bit is not set is certainly not in the group.
	mask uint64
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
	m.soleOwner = &group{first: owner, number: number, read: []Owner{owner}, owners: ids, sum: ownersChecksum(Range{Owners: ids}), mask: nodeBit(n.ID)}
	return m
}

// groupCache makes the groups of one new epoch, each once.
type groupCache struct {
	ring  *Ring
	bySum map[uint64]*group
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

func (c *groupCache) newGroup(rg Range) (*group, error) {
	// One array holds the old owners, then the new ones, and then has room for both
	// again as the list of writers.
	numOld, numBoth := len(rg.Owners), len(rg.Owners)+len(rg.Next)
	capacity := numBoth
	if rg.Moving {
		capacity *= 2
	}
	g, ids, all := new(group), make([]string, numBoth), make([]Owner, numBoth, capacity)
	readers := rg.Readers(c.ring.phase)
	for i := range ids {
		var id string
		var earlier []string // in the same list
		if i < numOld {
			id, earlier = rg.Owners[i], ids[:i]
		} else {
			id, earlier = rg.Next[i-numOld], ids[numOld:i]
		}
		if slices.Contains(earlier, id) {
			return nil, fmt.Errorf("node %q owns one range twice", id)
		}
		m := c.ring.member(id)
		if m == nil {
			return nil, fmt.Errorf("owner %q is not a member", id)
		}
		ids[i], all[i] = m.ID, m.soleOwner.first
		g.mask |= m.soleOwner.mask
		if len(readers) > 0 && id == readers[0] {
			g.first, g.number = m.soleOwner.first, m.soleOwner.number
		}
	}
	g.read = all[:numOld:numOld]
	if numOld > 0 {
		g.owners = ids[:numOld:numOld]
	}
	if rg.Moving {
		m := &movingOwners{phase: c.ring.phase, old: g.read, new: all[numOld:numBoth:numBoth], write: all[numBoth:numBoth]}
		if numBoth > numOld {
			m.next = ids[numOld:]
		}
		for _, id := range rg.Writers(m.phase) {
			m.write = append(m.write, all[slices.Index(ids, id)])
		}
		m.write = slices.Clip(m.write)
		// The writers begin with the readers.
		g.moving, g.read = m, slices.Clip(m.write[:len(readers)])
	}
	return g, nil
}
