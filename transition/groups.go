package transition

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/ringward/ringward/ring/change"
)

// maxBatched is how many changes one step may end, so that it fits in one etcd transaction.
const maxBatched = 400

// groups splits ready changes into those that may share a wave, in the order in which to
// try them. Repairs come first, and forced changes, since they are how an operator gets
// a ring unstuck. The rest take their turns by class and age.
func (s *State) groups(ready []Change) [][]Change {
	type group struct {
		companions
		changes []Change
		turn    uint64
	}
	var groups []*group
	byCompanions := map[companions]*group{}
	for _, c := range ready {
		key := s.companionsOf(&c)
		g := byCompanions[key]
		if g == nil {
			g = &group{companions: key, turn: math.MaxUint64}
			byCompanions[key] = g
			groups = append(groups, g)
		}
		if len(g.changes) < maxBatched {
			g.changes = append(g.changes, c)
			g.turn = min(g.turn, s.turnOf(&c))
		}
	}
	slices.SortStableFunc(groups, func(a, b *group) int { return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.turn, b.turn)) })

	var sorted [][]Change
	if last := s.lastRemovals(ready); last != nil {
		sorted = append(sorted, last)
	}
	for _, g := range groups {
		sorted = append(sorted, splitAroundBounded(g.changes)...)
	}
	return sorted
}

// splitAroundBounded gives each change that has bounds a group of its own, so that it can be
// checked alone. It keeps its place in line: its plan was made without bounds, and went by that.
func splitAroundBounded(changes []Change) (groups [][]Change) {
	start := 0
	for i := range changes {
		isLastOfGroup := i == len(changes)-1 || changes[i].Batch.Within != nil || changes[i+1].Batch.Within != nil
		if isLastOfGroup {
			groups = append(groups, changes[start:i+1:i+1])
			start = i + 1
		}
	}
	return groups
}

// rank orders groups before their turns do.
type rank int

const (
	failoverRank rank = iota
	forcedRepairRank
	repairRank
	forcedRank
	ordinaryRank
)

// companions is the same for changes that may share a wave.
type companions struct {
	rank rank
	// alone is the id of a change that shares with no other.
	alone uint64
	// began keeps half done changes apart from later ones, which would put off their end.
	began uint64
	// A rebuild takes one wave, and so would all that went with it.
	rebuilds, reverses bool
}

func (s *State) companionsOf(c *Change) companions {
	b := &c.Batch
	key := companions{rank: s.rankOf(b), reverses: c.reverses}
	switch {
	case b.Force || b.IfEpoch != 0 || b.Layout != nil:
		key.alone = c.ID
	case key.rank != ordinaryRank:
		key.rebuilds = slices.ContainsFunc(b.Replace, change.Replacement.Rebuilds)
	case s.isHalfDone(c.ID) && !c.reverses:
		key.began = s.BegunOf(c.ID).Began
	}
	return key
}

func (s *State) rankOf(b *change.Batch) rank {
	isRepair := s.classOf(b) == repair
	switch {
	case isRepair && b.Force:
		return forcedRepairRank
	case isRepair && s.isFailover(b):
		return failoverRank
	case isRepair:
		return repairRank
	case b.Force:
		return forcedRank
	}
	return ordinaryRank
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
