package transition

import (
	"maps"
	"slices"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// maxStoredRanges bounds the lists of ranges in the head, which is written with every
// epoch. A larger change is placed again for each wave.
const maxStoredRanges = 1 << 14

// Target is where the changes that had the last wave are taking the ring. Their later
// waves keep to it, so together they move what one transition would. It is dropped when
// another change moves a range, and the changes are then placed again.
type Target struct {
	Changes []uint64 `json:"changes"`
	// Ranges have the new owners of the spans that move, in finished waves or later ones.
	Ranges         ring.Ranges `json:"ranges,omitempty"`
	DownWhenPlaced []string    `json:"skewed,omitempty"`
	// Speeds say which fraction of the hash space each node has copied in a second.
	Speeds map[string]float64 `json:"speeds,omitempty"`
}

// storedTarget returns the head's target if it is that of the proposal's changes, or nil.
func (p *proposal) storedTarget() *Target {
	t := p.from.Target
	if t == nil || !slices.Equal(t.Changes, changeIDs(p.changes)) {
		return nil
	}
	return t
}

// knownTarget returns owners that the changes are to reach without being placed: those that
// their last wave aimed at, or those from before them if they are taken back. It may be nil.
func (p *proposal) knownTarget() *Target {
	s := p.from
	t := p.storedTarget()
	if t == nil && p.changes[0].reverses && len(p.others) == 0 {
		t = &Target{Changes: changeIDs(p.changes), Ranges: s.Before, DownWhenPlaced: s.DownWhenPlaced}
	}
	if t == nil || len(t.Ranges) == 0 {
		return nil
	}
	return t
}

// hasUnwantedOwner reports whether a range names a node that is no member after the changes.
func (p *proposal) hasUnwantedOwner(rg ring.Range) bool {
	return slices.ContainsFunc(rg.Owners, func(id string) bool { return !p.wanted.has(id) })
}

// followKnownTarget marks the moves toward the known target. It reports false if there is
// none, or if nodes that are gone or down keep it out of reach, so that the changes must be placed.
func (p *proposal) followKnownTarget() bool {
	t := p.knownTarget()
	if t == nil {
		return false
	}
	ranges := overlay(p.from.Ring.Ranges(), t.Ranges)
	if slices.ContainsFunc(ranges, p.hasUnwantedOwner) {
		return false
	}
	p.target.Ranges = ranges
	p.markMoves()
	someStay := p.target.Constrained
	if len(p.waits) > 0 || someStay && p.countMoving() == 0 || p.breaksCordons() {
		p.waits, p.atRisk = nil, nil
		return false
	}
	p.followed = t
	return true
}

// targetToStore returns what the waves after this one aim at.
func (p *proposal) targetToStore() *Target {
	if p.followed != nil {
		return p.followed
	}
	t := &Target{Changes: changeIDs(p.changes), DownWhenPlaced: p.downWhenPlaced()}
	if stored := p.storedTarget(); stored != nil {
		t.Speeds = stored.Speeds
	}
	if p.countMoving() > maxStoredRanges {
		return t
	}
	for _, rg := range p.ranges {
		if rg.Moving {
			t.Ranges = appendOwners(t.Ranges, rg.Span, rg.Next)
		}
	}
	return t
}

// beforeWithWave returns the head's Before once the running wave has finished.
func (s *State) beforeWithWave() ring.Ranges {
	lost := s.AnyHalfDone() && len(s.Before) == 0
	if lost || len(s.Before)+s.Ring.NumMoving() > maxStoredRanges {
		return nil
	}
	return overlay(s.Index.Moving(), s.Before)
}

// overlay returns the spans and owners of two sorted lists. Where they overlap, the top one counts.
func overlay(bottom, top []ring.Range) (list []ring.Range) {
	var covered ring.Spans
	for _, rg := range top {
		covered = covered.Add(rg.Span)
	}
	gaps := covered.Complement()
	for _, rg := range bottom {
		for len(gaps) > 0 && gaps[0].Last < rg.First {
			gaps = gaps[1:]
		}
		for _, gap := range gaps {
			if gap.First > rg.Last {
				break
			}
			part := ring.Span{First: max(gap.First, rg.First), Last: min(gap.Last, rg.Last)}
			for ; len(top) > 0 && top[0].First < part.First; top = top[1:] {
				list = appendOwners(list, top[0].Span, top[0].Owners)
			}
			list = appendOwners(list, part, rg.Owners)
		}
	}
	for _, rg := range top {
		list = appendOwners(list, rg.Span, rg.Owners)
	}
	return list
}

// appendOwners adds a span to a sorted list, joined to the one before if that has the same owners.
func appendOwners(list []ring.Range, span ring.Span, owners []string) []ring.Range {
	n := len(list)
	if n > 0 && list[n-1].Last+1 == span.First && slices.Equal(list[n-1].Owners, owners) {
		list[n-1].Last = span.Last
		return list
	}
	return append(list, ring.Range{Span: span, Owners: owners})
}

// membersToPlace returns the wanted members as placement is to see them beside other
// changes that are half done, so that it neither undoes their waves nor waits for them.
func (p *proposal) membersToPlace() *wanted {
	if len(p.others) == 0 {
		return p.wanted
	}
	w := *p.wanted
	w.nodes = maps.Clone(w.nodes)
	named := map[string]bool{}
	for i := range p.changes {
		maps.Copy(named, setOf(p.changes[i].Batch.Nodes()))
	}
	alter := func(id string, alter func(*ring.Node)) {
		if n, ok := w.nodes[id]; ok && !named[id] {
			alter(&n)
			w.nodes[id] = n
		}
	}
	var leavers, slowJoiners []string
	isRepair := p.from.classOf(&p.changes[0].Batch) == repair
	for i := range p.others {
		b := &p.others[i].Batch
		for _, m := range b.Members() {
			alter(m.ID, func(n *ring.Node) { *n = m.Onto(*n) })
		}
		for _, id := range b.Leave {
			alter(id, func(n *ring.Node) { n.Tokens = nil }) // its heir has the same
		}
		leavers = append(leavers, b.Leave...)
		slowJoiners = append(slowJoiners, filter(b.Arrivals(), func(id string) bool { return isRepair || p.from.isLeftOut(id) })...)
	}

	// Placement gives nothing to a node that is down. But any owner is better than too few.
	up := countFunc(slices.Collect(maps.Keys(w.nodes)), func(id string) bool { return w.nodes[id].Up })
	for _, id := range slices.Concat(leavers, slowJoiners) {
		if w.nodes[id].Up && up > w.settings.Replicas {
			alter(id, func(n *ring.Node) { n.Up = false })
			up--
		}
	}
	return &w
}

// leavesEveningOutToOthers reports whether the changes move only the ranges of the nodes that
// they remove. The ring is uneven while other changes are half done, and those will even it out.
func (p *proposal) leavesEveningOutToOthers() bool {
	return len(p.others) > 0 && !slices.ContainsFunc(p.changes, func(c Change) bool { return !onlyTakesRangesAway(c.Batch) })
}

func onlyTakesRangesAway(b change.Batch) bool {
	b.Leave, b.Replace, b.Drain = nil, nil, nil
	return b.Empty()
}

// dropTargets is for a step that ends changes to the members or ranges. The owners that the
// head has for other changes take no account of them.
func (step *Step) dropTargets(ended []Change) {
	step.Head.Target = nil
	if !ended[0].reverses {
		step.Head.Before = nil
	}
}

// breaksCordons reports whether a move gives a range to a node that is cordoned. Placement
// does so only if it must, so the node has most likely been cordoned since.
func (p *proposal) breaksCordons() bool {
	cordons := p.from.cordonsAfter(p.from.CordonsInForce(), p.changes)
	if len(cordons) == 0 {
		return false
	}
	cordoned := setOf(cordons.ids(func(c Cordon) bool { return !p.givesBackDespite(c) }))
	return slices.ContainsFunc(p.ranges, func(rg ring.Range) bool {
		return slices.ContainsFunc(rg.Next, func(id string) bool { return cordoned[id] && !slices.Contains(rg.Owners, id) })
	})
}

// givesBackDespite reports whether the proposal takes back a change that began when a node was
// cordoned already. What the node had then is not new to it.
func (p *proposal) givesBackDespite(cordon Cordon) bool {
	c := &p.changes[0]
	return c.reverses && !cordon.Drained && cordon.Epoch < p.from.BegunOf(c.ID).Began
}
