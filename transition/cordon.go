package transition

import (
	"slices"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// Cordon says that a node gets no new ranges, and is never evicted.
type Cordon struct {
	ID string `json:"id"`
	// Drained says that the node is to hold no ranges at all.
	Drained bool `json:"drained,omitempty"`
	// Epoch is when the node was cordoned.
	Epoch uint64 `json:"epoch"`
}

// Cordons are in the order in which they were asked for. They are never modified.
type Cordons []Cordon

// maxAbsentCordons is how many cordons are kept for nodes that Ringward removed by
// itself. Such a node may come back, and must then still be cordoned.
const maxAbsentCordons = 100

// Of returns a node's cordon, if it has one.
func (cordons Cordons) Of(id string) (Cordon, bool) {
	i := slices.IndexFunc(cordons, func(c Cordon) bool { return c.ID == id })
	if i < 0 {
		return Cordon{}, false
	}
	return cordons[i], true
}

// Drained returns the ids of the nodes that are to hold no ranges.
func (cordons Cordons) Drained() []string {
	return cordons.ids(func(c Cordon) bool { return c.Drained })
}

func (cordons Cordons) ids(pick func(Cordon) bool) (ids []string) {
	for _, c := range cordons {
		if pick(c) {
			ids = append(ids, c.ID)
		}
	}
	return ids
}

func (cordons Cordons) without(ids []string) Cordons {
	if len(ids) == 0 {
		return cordons
	}
	gone := setOf(ids)
	return filter(cordons, func(c Cordon) bool { return !gone[c.ID] })
}

// after returns the cordons once a request is carried out in an epoch.
func (cordons Cordons) after(asked change.Cordoning, epoch uint64) Cordons {
	if !asked.ChangesCordons() {
		return cordons
	}
	next := slices.Clone(cordons.without(asked.Uncordon))
	known := setOf(next.ids(func(Cordon) bool { return true }))
	for _, id := range slices.Concat(asked.Cordon, asked.Drain) {
		if !known[id] {
			next = append(next, Cordon{ID: id, Epoch: epoch})
		}
	}
	drained := setOf(asked.Drain)
	for i := range next {
		next[i].Drained = next[i].Drained || drained[next[i].ID]
	}
	return next
}

// CordonsInForce adds to the head's cordons those that open changes ask for. A node
// is cordoned from the moment that somebody asks, but drained only once that is done.
func (s *State) CordonsInForce() Cordons {
	cordons := s.Cordons
	for i := range s.Open {
		c := &s.Open[i]
		if !s.beingAborted(c) {
			cordons = cordons.after(change.Cordoning{Cordon: slices.Concat(c.Batch.Cordon, c.Batch.Drain)}, s.Ring.Epoch())
		}
	}
	return cordons
}

func (s *State) cordonedNodes() map[string]bool {
	return setOf(s.CordonsInForce().ids(func(Cordon) bool { return true }))
}

func (s *State) isCordoned(id string) bool {
	_, cordoned := s.CordonsInForce().Of(id)
	return cordoned
}

// cordonsAfter returns the cordons once some changes are done.
func (s *State) cordonsAfter(from Cordons, changes []Change) Cordons {
	for i := range changes {
		c := &changes[i]
		from = from.after(c.Batch.Cordoning, s.Ring.Epoch())
		if !c.isAutomatic() {
			from = from.without(filter(c.Batch.Removals(), func(id string) bool { return !c.Batch.Rebuilds(id) }))
		}
	}
	return from
}

func (s *State) cordonsAfterOpenChanges() Cordons {
	return s.cordonsAfter(s.Cordons, filter(s.Open, func(c Change) bool { return !s.beingAborted(&c) }))
}

// recordCordons puts into a step's head what the changes that it ends as done say of cordons.
func (s *State) recordCordons(step *Step) {
	var done []Change
	for _, ended := range step.Ended {
		if ended.State == change.Done {
			done = append(done, s.openChange(ended.ID))
		}
	}
	cordons := s.cordonsAfter(s.Cordons, done)
	// A node may have left while its cordon waited. A later one with its id must not inherit that.
	cordons = filter(cordons, func(c Cordon) bool { return s.isMember(c.ID) || s.isExpected(c.ID) || s.mayComeBack(c.ID) })
	absent := cordons.ids(func(c Cordon) bool { return !s.isMember(c.ID) })
	step.Head.Cordons = cordons.without(absent[:max(0, len(absent)-maxAbsentCordons)])
}

// remainingCordoning strips a request of what the open changes will leave so anyway.
func (s *State) remainingCordoning(w *wanted, asked change.Cordoning) (rest change.Cordoning, err error) {
	if !asked.ChangesCordons() {
		return rest, nil
	}
	cordons := map[string]Cordon{}
	for _, c := range s.cordonsAfterOpenChanges() {
		cordons[c.ID] = c
	}
	has := func(id string) bool { return cordons[id].ID != "" }
	for _, id := range asked.Cordoned() {
		if !w.has(id) && !s.isMember(id) && !has(id) {
			return rest, refusal.Conflict.Errorf("node %q is not a member, so it cannot be cordoned or uncordoned: 'ringward status %s' lists the members", id, s.Ring.Name())
		}
	}
	// A drained node holds ranges again if too few others were up. Asking again moves them off.
	needsDraining := func(id string) bool {
		stored, _ := s.Cordons.Of(id)
		return !cordons[id].Drained || stored.Drained && s.ownsRanges(id)
	}
	rest.Cordon = filter(asked.Cordon, func(id string) bool { return !has(id) })
	rest.Drain = filter(asked.Drain, needsDraining)
	rest.Uncordon = filter(asked.Uncordon, has)
	return rest, nil
}

// checkDrain refuses a drain that could never be carried out on these members.
func (s *State) checkDrain(w *wanted, b *change.Batch) error {
	if len(b.Drain) == 0 {
		return nil
	}
	if w.settings.Adopted() {
		return refusal.Conflict.Errorf("on a ring with placement %s every member has points, so none can be drained: remove it with 'ringward leave' instead", w.settings.Placement)
	}
	drained := filter(s.cordonsAfterOpenChanges().after(b.Cordoning, 0).Drained(), w.has)
	others := len(w.nodes) - len(drained)
	needed := min(w.settings.Replicas, len(w.nodes))
	if others < needed {
		return refusal.Conflict.Errorf("draining %s would leave %d nodes to hold ranges, and replicas is %d: join another node first, or cordon without draining",
			change.Some(b.Drain), others, w.settings.Replicas)
	}
	return nil
}

// checkLayoutAroundCordons refuses explicit owners that give a cordoned node a new range.
func (s *State) checkLayoutAroundCordons(layout []change.Assignment) error {
	if len(layout) == 0 {
		return nil
	}
	cordoned := setOf(s.cordonsAfterOpenChanges().ids(func(Cordon) bool { return true }))
	for _, assignment := range layout {
		for _, id := range filter(assignment.Owners, func(id string) bool { return cordoned[id] }) {
			for rg := range s.Ring.Within(assignment.Span) {
				if !slices.Contains(rg.Final(), id) {
					return refusal.Conflict.Errorf("node %q is cordoned, and would be given new ranges: uncordon it first", id)
				}
			}
		}
	}
	return nil
}

// cordoningMovesRanges reports whether a request drains a node that has ranges, or
// uncordons one that may have missed some.
func (s *State) cordoningMovesRanges(asked *change.Cordoning) bool {
	return slices.ContainsFunc(asked.Drain, s.ownsRanges) || s.uncordonsShortNode(asked)
}

// uncordonsShortNode reports whether a request uncordons a node that was drained, or
// that was cordoned while ranges moved. Otherwise the ring is left as even or uneven as it is.
func (s *State) uncordonsShortNode(asked *change.Cordoning) bool {
	if len(asked.Uncordon) == 0 {
		return false
	}
	var lastMove uint64
	for rg := range s.Ring.All() {
		lastMove = max(lastMove, rg.Version)
	}
	uncordoned := setOf(asked.Uncordon)
	return slices.ContainsFunc(s.CordonsInForce(), func(c Cordon) bool {
		return uncordoned[c.ID] && s.isMember(c.ID) && (c.Drained || lastMove > c.Epoch)
	})
}

// cordonEffects lists what a request changes in the cordons.
func cordonEffects(asked *change.Cordoning) (list []change.Effect) {
	add := func(ids []string, kind change.EffectKind, text string) {
		for _, id := range ids {
			list = append(list, change.Effect{Kind: kind, Node: id, Text: text})
		}
	}
	add(asked.Cordon, change.Cordons, "is cordoned")
	add(asked.Drain, change.Drains, "is drained")
	add(asked.Uncordon, change.Uncordons, "is uncordoned")
	return list
}

// drainsAnOwner reports whether the proposal is to take a range off one of its owners.
func (p *proposal) drainsAnOwner(rg ring.Range) bool { return anyIn(rg.Owners, p.draining) }

// awaitDrains keeps a drain from starting, and so from ending as done, while its node would keep ranges.
func (p *proposal) awaitDrains() {
	kept := map[string]bool{}
	for _, rg := range p.ranges {
		for _, id := range rg.Final() {
			if p.draining[id] && !kept[id] {
				kept[id] = true
				p.waits = append(p.waits, waitFor(id, "cannot be drained, since too few other nodes are up to take its ranges: bring one back, or join another"))
			}
		}
	}
}
