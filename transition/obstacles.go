package transition

import (
	"maps"
	"slices"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
)

var waitForUnpause = change.Wait{Why: "the ring is paused, so only repairs run: unpause it"}

// obstacles returns what keeps a batch from starting, as far as can be told
// without placing anything.
func (s *State) obstacles(b *change.Batch) (waits []change.Wait) {
	if s.Ring.Held() != 0 {
		return []change.Wait{{Why: s.WhyHeld()}}
	}
	if s.Pace().Paused && s.Ring.NumNodes() > 0 && s.classOf(b) != repair {
		waits = append(waits, waitForUnpause)
	}
	arrivals := b.Arrivals()
	for _, id := range filter(arrivals, s.isAbsent) {
		why := "holds no lease yet: start it, or abort the change"
		if s.isNewcomer(id) {
			why = "is down, and the change goes on when it is back: start it, or abort the change"
		}
		waits = append(waits, waitFor(id, why))
	}
	waits = append(waits, s.waitsForLeftOut(arrivals)...)
	if s.rules().protectsData && !b.Force {
		for _, id := range s.downOwnersNeededToRemove(b.Removals()) {
			waits = append(waits, waitFor(id, "is down or has lost its disk, and too few owners of its ranges are up to copy them safely: bring it back, or use force and accept the loss"))
		}
	}
	return waits
}

// downOwnersNeededToRemove returns the down nodes without which the ranges of some
// removed nodes cannot be copied.
func (s *State) downOwnersNeededToRemove(ids []string) []string {
	if len(ids) == 0 {
		return nil
	}
	removed := setOf(ids)
	owners := map[string]bool{}
	for id := range removed {
		for rg := range s.Index.Of(id) {
			if s.enoughOwnersUp(rg, removed) {
				continue
			}
			for _, owner := range rg.Owners {
				owners[owner] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(owners)), s.isUp)
}

// enoughOwnersUp reports whether enough of a range's owners are up for its barrier
// and its copies. removed are the nodes that the move takes out of the ring.
func (s *State) enoughOwnersUp(rg ring.Range, removed map[string]bool) bool {
	up, counted := 0, 0
	for _, id := range rg.Owners {
		owner, _ := s.Ring.Node(id)
		if owner.Up {
			up++
		}
		if owner.Up || !s.dispensable(owner, removed) {
			counted++
		}
	}
	return up >= min(lease.FewestWithAllWrites(len(rg.Owners)), counted)
}

// dispensable reports whether a move may go on without a down node, unforced. That
// takes a node with no data, which is also known to serve no more: because its lease
// has ended, or because it is among the removed, which says that it is gone.
func (s *State) dispensable(n ring.Node, removed map[string]bool) bool {
	return n.Stateless && (removed[n.ID] || s.rules().servingEndsWithLease)
}
