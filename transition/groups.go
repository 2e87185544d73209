package transition

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ringward/ringward/ring/change"
)

// maxBatched is how many changes one step may end, so that it fits in one etcd transaction.
const maxBatched = 400

// groups splits ready changes into those that may share a transition, in the order in
// which to try them. Those that skip the overlap come first, and forced changes, since
// they are how an operator gets a ring unstuck. Then come the rest, oldest first.
func (s *State) groups(ready []Change) [][]Change {
	var first, forced, others [][]Change
	var withoutOverlap, ordinary []Change
	if last := s.lastRemovals(ready); last != nil {
		first = append(first, last)
	}
	for _, c := range ready {
		b := &c.Batch
		switch {
		case b.Force && s.skipsOverlap(b):
			first = append(first, []Change{c})
		case b.Force:
			forced = append(forced, []Change{c})
		case b.IfEpoch != 0 || b.Layout != nil:
			others = append(others, []Change{c})
		case s.skipsOverlap(b):
			withoutOverlap = append(withoutOverlap, c)
		default:
			ordinary = append(ordinary, c)
		}
	}
	if len(withoutOverlap) > 0 {
		first = append(first, withoutOverlap[:min(len(withoutOverlap), maxBatched)])
	}
	if len(ordinary) > 0 {
		others = append(others, ordinary[:min(len(ordinary), maxBatched)])
	}
	slices.SortStableFunc(others, func(a, b []Change) int { return cmp.Compare(a[0].ID, b[0].ID) })
	return slices.Concat(first, forced, others)
}

// lastRemovals returns the ready forced changes that together remove all the members
// of a ring in which none is up, or nil if there are no such. They must run as one.
// Alone, each would wait for ever for another's node to take its ranges.
func (s *State) lastRemovals(ready []Change) []Change {
	down := s.DownNodes()
	if !s.rules().protectsData || len(down) < s.Ring.NumNodes() {
		return nil
	}
	var removals []Change
	removed := map[string]bool{}
	for _, c := range ready {
		b := &c.Batch
		bringsNoOwner := len(b.Join)+len(b.Replace)+len(b.Layout) == 0
		if b.Force && bringsNoOwner && slices.ContainsFunc(b.Leave, s.isMember) {
			removals = append(removals, c)
			maps.Copy(removed, setOf(b.Leave))
		}
	}
	someoneStays := slices.ContainsFunc(down, func(id string) bool { return !removed[id] })
	if someoneStays || len(removals) < 2 || len(removals) > maxBatched {
		return nil
	}
	return removals
}

// skipsOverlap reports whether a batch skips a timed ring's overlap, because the old
// owners have nothing to offer: they are forced out, or they are down.
func (s *State) skipsOverlap(b *change.Batch) bool {
	if s.rules().phasesAwaitNodes {
		return false
	}
	if b.Force && len(b.Removals()) > 0 {
		return true
	}
	otherParts := *b
	otherParts.Leave, otherParts.Replace, otherParts.Update = nil, nil, nil
	removesANodeThatIsUp := slices.ContainsFunc(b.Removals(), s.isUp)
	updatesMoreThanUp := slices.ContainsFunc(b.Update, func(m change.Member) bool { return m.AffectPlacement() || m.Addr != "" })
	return otherParts.Empty() && !removesANodeThatIsUp && !updatesMoreThanUp
}
