package transition

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
)

// maxBatched is how many changes one step may end, so that it fits in one etcd transaction.
const maxBatched = 400

// survey sorts the pending changes by what can be done about them.
type survey struct {
	// instant changes move nothing, so they need not wait for a transition.
	instant []Change
	ready   []Change
	waits   map[uint64][]change.Wait
	// behind names, for a change that waits its turn, the change that comes first.
	behind map[uint64]uint64
	// withdrawn is a waiting join of a node that a later change removes.
	withdrawn *Change
	withdraws uint64
}

// Names under which changes to the whole ring keep their order. No node id is empty
// or holds a control character.
const (
	wholeRing = ""
	tuning    = "\n"
)

func (s *State) survey() survey {
	v := survey{waits: make(map[uint64][]change.Wait, len(s.Open)), behind: map[uint64]uint64{}}
	// For each node, the last earlier change that names it, that adds it, and
	// that has yet to say where or whether it answers.
	named, added, addressed := make(map[string]uint64, len(s.Open)), make(map[string]*Change, len(s.Open)), make(map[string]uint64, len(s.Open))
	for i := range s.Open {
		c := &s.Open[i]
		b := &c.Batch
		if !s.Runs(c.ID) {
			s.classify(&v, c, named, added, addressed)
			for _, m := range b.Members() {
				if m.Reachability() {
					addressed[m.ID] = c.ID
				}
			}
		}
		for _, id := range append(b.Nodes(), ringWide(b)...) {
			named[id] = c.ID
		}
		for _, id := range b.Arrivals() {
			added[id] = c
		}
	}
	return v
}

func ringWide(b *change.Batch) (names []string) {
	if b.Replicas != 0 || b.Layout != nil {
		names = append(names, wholeRing)
	}
	if b.Settings != nil {
		names = append(names, tuning)
	}
	return names
}

// classify keeps changes to one node in order, except that neither a removal
// nor a new address waits for a change that may never be able to run.
func (s *State) classify(v *survey, c *Change, named map[string]uint64, added map[string]*Change, addressed map[string]uint64) {
	b, instant := &c.Batch, s.instant(&c.Batch)
	var behind uint64
	for _, name := range ringWide(b) {
		behind = max(behind, named[name])
	}
	for _, id := range (&change.Batch{Update: b.Update}).Nodes() {
		if instant {
			behind = max(behind, addressed[id])
		} else {
			behind = max(behind, named[id])
		}
	}
	for _, id := range b.Arrivals() {
		behind = max(behind, named[id])
	}
	for _, id := range b.Removals() {
		if join := added[id]; join != nil && !b.Rebuilds(id) {
			behind = max(behind, join.ID)
			if len(v.waits[join.ID]) > 0 && v.withdrawn == nil {
				v.withdrawn, v.withdraws = join, c.ID
			}
		}
	}
	var waits []change.Wait
	if behind != 0 {
		v.behind[c.ID] = behind
		waits = []change.Wait{{Why: fmt.Sprintf("change %d concerns the same node or setting and comes first", behind)}}
	} else if !instant {
		waits = s.obstacles(b)
	}
	switch {
	case len(waits) > 0:
		v.waits[c.ID] = waits
	case instant:
		v.instant = append(v.instant, *c)
	default:
		v.ready = append(v.ready, *c)
	}
}

func (s *State) instant(b *change.Batch) bool {
	rest := *b
	rest.Update, rest.Settings, rest.Resume = nil, nil, false
	return rest.Empty() && !slices.ContainsFunc(b.Update, func(m change.Member) bool {
		_, member := s.Ring.Node(m.ID)
		return !member || s.movesBy(m)
	})
}

// obstacles returns what keeps a batch from starting, as far as can be told
// without placing anything.
func (s *State) obstacles(b *change.Batch) (waits []change.Wait) {
	if s.Ring.Held() != 0 {
		return []change.Wait{{Why: "the ring was restored from a backup and is held until every node is back with a disk no newer than the backup, or an operator resumes it"}}
	}
	if !s.Ring.Settings().Leased() {
		return nil
	}
	for _, id := range b.Arrivals() {
		if _, ok := s.Leases[id]; !ok {
			waits = append(waits, waitFor(id, "holds no lease yet: start it, or abort the change"))
		}
	}
	if b.Force || len(b.Leave)+len(b.Replace) == 0 {
		return waits
	}
	removed, short := setOf(b.Removals()), map[string]bool{}
	for id := range removed {
		for rg := range s.Index.Of(id) {
			if !s.survives(rg, removed) {
				for _, owner := range rg.Owners {
					short[owner] = true
				}
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(short)) {
		if n, _ := s.Ring.Node(id); !n.Up {
			waits = append(waits, waitFor(id, "is down or has lost its disk, and too few owners of its ranges are up to copy them safely: bring it back, or use force and accept the loss"))
		}
	}
	return waits
}

// survives reports whether enough of a range's owners are up for its barrier and copies.
func (s *State) survives(rg ring.Range, removed map[string]bool) bool {
	up, counted := 0, 0
	for _, id := range rg.Owners {
		owner, _ := s.Ring.Node(id)
		if owner.Up {
			up++
		}
		if owner.Up || !s.dispensable(owner, removed[id]) {
			counted++
		}
	}
	return up >= min(lease.FewestWithAllWrites(len(rg.Owners)), counted)
}

// dispensable reports whether a move may go on without a down node, unforced.
// On a shared ring even a node without data may still be serving stale clients,
// so it takes a removal to say that it is gone.
func (s *State) dispensable(n ring.Node, removed bool) bool {
	return n.Stateless && (removed || s.Ring.Settings().Handoff == ring.Exclusive)
}

func waitFor(id, why string) change.Wait { return change.Wait{Node: id, Why: "node " + id + " " + why} }

// groups splits ready changes into those that may share a transition. Forced
// ones come first, since they are how an operator gets a ring unstuck.
func (s *State) groups(ready []Change) [][]Change {
	var forced, alone [][]Change
	var hurried, plain []Change
	if last := s.lastRemovals(ready); last != nil {
		forced = append(forced, last)
	}
	for _, c := range ready {
		switch b := &c.Batch; {
		case b.Force:
			forced = append(forced, []Change{c})
		case b.IfEpoch != 0 || b.Layout != nil:
			alone = append(alone, []Change{c})
		case s.hurried(b):
			hurried = append(hurried, c)
		default:
			plain = append(plain, c)
		}
	}
	groups := slices.Concat(alone, [][]Change{plain[:min(len(plain), maxBatched)]})
	groups = slices.DeleteFunc(groups, func(g []Change) bool { return len(g) == 0 })
	slices.SortStableFunc(groups, func(a, b []Change) int { return cmp.Compare(a[0].ID, b[0].ID) })
	if len(hurried) > 0 {
		forced = append(forced, hurried[:min(len(hurried), maxBatched)])
	}
	return append(forced, groups...)
}

// lastRemovals returns the ready forced changes that together remove all the members
// of a ring in which none is up, or nil if there are no such. They must run as one.
// Alone, each would wait for ever for another's node to take its ranges.
func (s *State) lastRemovals(ready []Change) []Change {
	if !s.Ring.Settings().Leased() || len(s.down()) < s.Ring.NumNodes() {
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
	someoneStays := slices.ContainsFunc(s.down(), func(id string) bool { return !removed[id] })
	if someoneStays || len(removals) < 2 || len(removals) > maxBatched {
		return nil
	}
	return removals
}

// hurried reports whether a batch skips a timed ring's overlap, because the old
// owners have nothing to offer.
func (s *State) hurried(b *change.Batch) bool {
	if s.Ring.Settings().Leased() {
		return false
	}
	if b.Force && len(b.Removals()) > 0 {
		return true
	}
	rest := *b
	rest.Leave, rest.Replace, rest.Update = nil, nil, nil
	return rest.Empty() &&
		!slices.ContainsFunc(b.Removals(), func(id string) bool { n, _ := s.Ring.Node(id); return n.Up }) &&
		!slices.ContainsFunc(b.Update, func(m change.Member) bool { return m.Placing() || m.Addr != "" })
}
