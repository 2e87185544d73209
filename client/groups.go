package client

import (
	"iter"
	"slices"

	"github.com/ringward/ringward/ring"
)

// Groups sorts keys by their owners, for one request to each. The zero value is ready.
// Once it has seen as many keys and owners, using it again allocates nothing. It is not
// safe for concurrent use.
type Groups struct {
	// groups past its length keep their arrays for the next use.
	groups []group
	// numbers has the number of each key's owner.
	numbers []uint16
	// places has for each such number the place of its group plus one, or 0.
	places []int
}

type group struct {
	owner   ring.Owner
	indexes []int
}

// ByOwner replaces the groups with those of some keys, all under one epoch. It returns
// false, and leaves no groups, while the ring has no members. On a shared ring the first
// owner is not enough to write: see call.Many.
func (g *Groups) ByOwner(r *ring.Ring, keys []string) bool {
	g.groups = g.groups[:0]
	clear(g.places)
	g.numbers = slices.Grow(g.numbers[:0], len(keys))[:len(keys)]
	r.OwnerNumbers(keys, g.numbers)
	for i, number := range g.numbers {
		if int(number) >= len(g.places) || g.places[number] == 0 {
			owner, ok := r.OwnerByNumber(number)
			if !ok {
				g.groups = g.groups[:0]
				return false
			}
			g.add(owner, int(number))
		}
		one := &g.groups[g.places[number]-1]
		one.indexes = append(one.indexes, i)
	}
	return true
}

// add starts an empty group.
func (g *Groups) add(owner ring.Owner, number int) {
	place := len(g.groups)
	g.groups = slices.Grow(g.groups, 1)[:place+1]
	g.groups[place] = group{owner: owner, indexes: g.groups[place].indexes[:0]}
	for len(g.places) <= number {
		g.places = append(g.places, 0)
	}
	g.places[number] = place + 1
}

// All gives each owner with the indexes of its keys, in rising order. They are good
// until the next ByOwner.
func (g *Groups) All() iter.Seq2[ring.Owner, []int] {
	return func(yield func(ring.Owner, []int) bool) {
		for _, one := range g.groups {
			if !yield(one.owner, one.indexes) {
				return
			}
		}
	}
}
