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
	byID   map[string]int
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
	clear(g.byID)
	for i, key := range keys {
		owner, ok := r.Owner(key)
		if !ok {
			g.groups = g.groups[:0]
			return false
		}
		place, seen := g.byID[owner.ID]
		if !seen {
			place = g.add(owner)
		}
		g.groups[place].indexes = append(g.groups[place].indexes, i)
	}
	return true
}

// add starts an empty group, and returns its place.
func (g *Groups) add(owner ring.Owner) int {
	place := len(g.groups)
	g.groups = slices.Grow(g.groups, 1)[:place+1]
	g.groups[place] = group{owner: owner, indexes: g.groups[place].indexes[:0]}
	if g.byID == nil {
		g.byID = map[string]int{}
	}
	g.byID[owner.ID] = place
	return place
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
