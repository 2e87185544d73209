package ring

import (
	"fmt"
	"slices"
)

// member is a node with what the ring has worked out about it.
type member struct {
	Node
	sum uint64
	// alone is shared by every range that has this node as its only owner.
	alone *group
}

// group is a list of owners with their addresses, ready to be answered. Ranges
// and epochs that have the same owners share one.
type group struct {
	first  Owner  // read[0], without the extra load
	number uint16 // first's place in Ring.numbered
	read   []Owner
	move   *move
	owners []string
	sum    uint64
	// mask has a bit for each node, to rule out quickly that a node is here.
	mask uint64
}

type move struct {
	phase           Phase
	next            []string
	write, old, new []Owner
}

func (g *group) holds(rg Range) bool {
	return slices.Equal(g.owners, rg.Owners) && (g.move != nil) == rg.Moving &&
		(g.move == nil || slices.Equal(g.move.next, rg.Next))
}

func (g *group) equal(other *group) bool {
	if g == other || g.sum != other.sum {
		return g == other
	}
	if other.move == nil {
		return g.holds(Range{Owners: other.owners})
	}
	return g.holds(Range{Owners: other.owners, Next: other.move.next, Moving: true})
}

func newMember(n Node, number uint16) member {
	m := member{Node: n, sum: sumNode(&n)}
	owner, ids := Owner{n.ID, n.Addr}, []string{n.ID}
	m.alone = &group{first: owner, number: number, read: []Owner{owner}, owners: ids, sum: sumOwners(Range{Owners: ids}), mask: nodeBit(n.ID)}
	return m
}

// groups makes the groups of one new epoch, each once.
type groups struct {
	ring *Ring
	made map[uint64]*group
}

func (gs *groups) of(rg Range) (*group, error) {
	if len(rg.Owners) == 1 && !rg.Moving {
		if m := gs.ring.member(rg.Owners[0]); m != nil {
			return m.alone, nil
		}
	}
	sum := sumOwners(rg)
	if g := gs.made[sum]; g != nil && g.holds(rg) {
		return g, nil
	}
	g, err := gs.build(rg)
	if err != nil {
		return nil, err
	}
	g.sum, gs.made[sum] = sum, g
	return g, nil
}

func (gs *groups) build(rg Range) (*group, error) {
	// One array holds the old owners, the new ones, and room for both as writers.
	old, both := len(rg.Owners), len(rg.Owners)+len(rg.Next)
	size := both
	if rg.Moving {
		size *= 2
	}
	g, ids, all := new(group), make([]string, both), make([]Owner, both, size)
	readers := rg.Readers(gs.ring.phase)
	for i := range ids {
		id, earlier := "", ids[:i]
		if i < old {
			id = rg.Owners[i]
		} else {
			id, earlier = rg.Next[i-old], ids[old:i]
		}
		if slices.Contains(earlier, id) {
			return nil, fmt.Errorf("node %q owns one range twice", id)
		}
		m := gs.ring.member(id)
		if m == nil {
			return nil, fmt.Errorf("owner %q is not a member", id)
		}
		ids[i], all[i] = m.ID, m.alone.first
		if g.mask |= m.alone.mask; len(readers) > 0 && id == readers[0] {
			g.first, g.number = m.alone.first, m.alone.number
		}
	}
	if g.read = all[:old:old]; old > 0 {
		g.owners = ids[:old:old]
	}
	if rg.Moving {
		m := &move{phase: gs.ring.phase, old: g.read, new: all[old:both:both], write: all[both:both]}
		if both > old {
			m.next = ids[old:]
		}
		for _, id := range rg.Writers(m.phase) {
			m.write = append(m.write, all[slices.Index(ids, id)])
		}
		m.write = slices.Clip(m.write)
		g.move, g.read = m, slices.Clip(m.write[:len(readers)])
	}
	return g, nil
}
