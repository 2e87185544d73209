package transition

import (
	"maps"
	"slices"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ring/placement"
)

// proposal is all that some changes would move, from a stable ring.
// Plans and real waves both come from here, so they cannot differ.
type proposal struct {
	from    *State
	changes []Change
	// others are the changes beside these that are half done.
	others []Change
	wanted *wanted
	force  bool
	layout []change.Assignment
	// removed are the members whose present disk goes, rebuilt ones included.
	removed, rebuilt map[string]bool
	// draining are the members that stay, and must give up all their ranges.
	draining map[string]bool

	target placement.Target
	// followed is the target of earlier waves, if the changes were not placed again.
	followed *Target
	// ranges cover the hash space. Those that would move are marked as Moving.
	ranges []ring.Range
	// atRisk are the ranges that must move, although their data may not come along.
	atRisk []change.Assignment
	// waits are the down nodes without which the transition cannot start.
	waits []change.Wait
}

func (s *State) propose(changes []Change) (*proposal, error) {
	p := &proposal{from: s, changes: changes, wanted: wantedOf(s.Ring), removed: map[string]bool{}, rebuilt: map[string]bool{}, draining: map[string]bool{}}
	for i := range changes {
		if err := p.apply(&changes[i]); err != nil {
			return nil, err
		}
	}
	p.others = s.halfDoneApartFrom(changes)
	if err := p.membersToPlace().check(); err != nil {
		return nil, err
	}
	if err := p.wanted.checkLayout(p.layout); err != nil {
		return nil, err
	}
	p.bindDisks()
	if !p.followKnownTarget() {
		target, err := p.chooseOwners()
		if err != nil {
			return nil, err
		}
		p.target = p.steerFailingRanges(target)
		p.markMoves()
	}
	p.awaitDrains()
	p.target.Ranges = nil // p.ranges has all that they say, and they may be large
	return p, nil
}

func (p *proposal) apply(c *Change) error {
	s, b := p.from, &c.Batch
	if err := p.wanted.apply(b); err != nil {
		return err
	}
	s.correctAddresses(p.wanted.nodes, c.ID)
	maps.Copy(p.wanted.heirs, c.heirs)
	// A layout goes alone, and a forced change goes only with other forced ones.
	p.force = b.Force
	p.layout = b.Layout
	for _, id := range b.Removals() {
		stays := p.wanted.has(id)
		p.rebuilt[id] = stays && s.wiped(id)
		p.removed[id] = !stays || p.rebuilt[id]
	}
	maps.Copy(p.draining, setOf(b.Drain))
	return nil
}

// bindDisks records which disk each new or rebuilt node has.
func (p *proposal) bindDisks() {
	for id, n := range p.wanted.nodes {
		if p.from.isMember(id) && !p.rebuilt[id] {
			continue
		}
		n.State = ring.Joining
		if l, ok := p.from.Leases[id]; ok {
			n.Storage = l.Claim.Storage
			n.Stateless = l.Claim.Stateless
			n.Up = true
		}
		p.wanted.nodes[id] = n
	}
}

func (p *proposal) chooseOwners() (placement.Target, error) {
	switch {
	case p.layout != nil:
		return placement.Target{Ranges: layoutRanges(p.layout)}, nil
	case slices.ContainsFunc(p.changes, func(c Change) bool { return p.from.places(&c.Batch) || p.from.isHalfDone(c.ID) }):
		return placement.Place(p.placementRequest())
	}
	return placement.Target{Ranges: p.from.Ring.Ranges(), Inherited: true}, nil
}

// places reports whether a batch gives placement anything new to go by.
func (s *State) places(b *change.Batch) bool {
	if s.asksToPlaceAfresh(b) || b.Replicas != 0 || s.cordoningMovesRanges(&b.Cordoning) {
		return true
	}
	changesMembers := len(b.Arrivals()) > 0 || slices.ContainsFunc(b.Leave, s.isMember)
	return changesMembers || slices.ContainsFunc(b.Members(), s.movesRanges)
}

func (s *State) asksToPlaceAfresh(b *change.Batch) bool {
	return b.Rebalance || b.Rollback != 0 || s.uncordonsShortNode(&b.Cordoning)
}

// movesRanges reports whether what is said of a node can move ranges.
func (s *State) movesRanges(m change.Member) bool {
	return m.AffectPlacement() || s.reroutes(m)
}

// reroutes reports whether an address or an up moves ranges. nginx hashes a server's address.
func (s *State) reroutes(m change.Member) bool {
	return m.Up != nil && s.placesByUp() || m.Addr != "" && s.Ring.Settings().Placement == ring.Nginx
}

// placesByUp holds where another program routes by the ranges alone, so that a down
// server's keys must be given to others.
func (s *State) placesByUp() bool { return s.Ring.Settings().Adopted() }

func (p *proposal) placementRequest() placement.Request {
	s := p.from
	cordons := s.cordonsAfter(s.CordonsInForce(), p.changes)
	request := placement.Request{
		Cordoned:  cordons.ids(func(c Cordon) bool { return !c.Drained && p.wanted.has(c.ID) }),
		Drained:   filter(cordons.Drained(), p.wanted.has),
		Ring:      s.Ring,
		Nodes:     p.withAvoidedHeirsDown(p.membersToPlace().sorted()),
		Midway:    s.AnyHalfDone(),
		Replicas:  p.wanted.settings.Replicas,
		Heirs:     p.wanted.heirs,
		Load:      s.loadFor(p.changes),
		Stop:      s.Stop,
		Rebalance: slices.ContainsFunc(p.changes, func(c Change) bool { return s.asksToPlaceAfresh(&c.Batch) }),
	}
	// A range that cannot be copied now stays where it is, unless it has to move.
	pinsAll := p.leavesEveningOutToOthers()
	if pinsAll || s.rules().protectsData && len(s.DownNodes()) > 0 {
		for rg := range s.Ring.All() {
			if !p.mustMove(rg) && (pinsAll || !s.enoughOwnersUp(rg, p.removed)) {
				request.Pinned = request.Pinned.Add(rg.Span)
			}
		}
	}
	request.Pinned = request.Pinned.Union(s.keptOnDisk(p.changes, p.removed))
	return request
}

func (p *proposal) losesAnOwner(rg ring.Range) bool { return anyIn(rg.Owners, p.removed) }

func (p *proposal) mustMove(rg ring.Range) bool { return p.losesAnOwner(rg) || p.drainsAnOwner(rg) }

// markMoves works out which ranges move, and whether they can.
func (p *proposal) markMoves() {
	count := 0 // growing a list of two million would take twice its memory
	for range p.from.Ring.Zip(p.target.Ranges) {
		count++
	}
	p.ranges = make([]ring.Range, 0, count)

	protectsData := p.from.rules().protectsData
	awaited := map[string]bool{}
	for rg, target := range p.from.Ring.Zip(p.target.Ranges) {
		// A rebuilt node has the same ranges as before, and must still copy them.
		if !slices.Equal(rg.Owners, target.Owners) || protectsData && p.losesAnOwner(rg) {
			rg.Next = target.Owners
			rg.Moving = true
		}
		if protectsData && rg.Moving && len(rg.Owners) > 0 {
			rg = p.handleUnsafeMove(rg, awaited)
		}
		p.ranges = append(p.ranges, rg)
	}
	for _, id := range p.from.DownNodes() {
		if awaited[id] {
			p.waits = append(p.waits, waitFor(id, "is down, and ranges cannot move safely without it: bring it back, remove it, or join another node"))
		}
	}
}

// handleUnsafeMove returns a moving range as it is, if its data is safe. Otherwise it calls
// the move off if it may. If not, it notes the risk, and adds to awaited the nodes to wait for.
func (p *proposal) handleUnsafeMove(rg ring.Range, awaited map[string]bool) ring.Range {
	downIncoming := p.downIncoming(rg)
	inDoubt := p.nodesInDoubt(rg)
	if len(downIncoming)+len(inDoubt) == 0 && !p.leavesDataWithNobody(rg) {
		return rg
	}
	mayStay := !p.mustMove(rg) && p.layout == nil
	if mayStay {
		rg.Next = nil
		rg.Moving = false
		p.target.Constrained = true
		return rg
	}
	p.atRisk = append(p.atRisk, change.Assignment{Span: rg.Span, Owners: rg.Owners})
	for _, id := range downIncoming {
		awaited[id] = true // not even force makes a down node incoming
	}
	if !p.force {
		for _, id := range inDoubt {
			awaited[id] = true
		}
	}
	return rg
}

func (p *proposal) willBeDown(id string) bool { return !p.wanted.nodes[id].Up }

func (p *proposal) downIncoming(rg ring.Range) []string {
	return filter(rg.Next, func(id string) bool { return p.willBeDown(id) && !slices.Contains(rg.Owners, id) })
}

// nodesInDoubt returns the new or old owners of a range, if too few of them are up to move its data.
func (p *proposal) nodesInDoubt(rg ring.Range) (ids []string) {
	// Going from three owners to five, the two that have a write are no majority of the
	// new. So when the number of owners changes, a majority of the new ones must copy.
	if len(rg.Next) != len(rg.Owners) {
		down := filter(rg.Next, p.willBeDown)
		if len(rg.Next)-len(down) < lease.Majority(len(rg.Next)) {
			ids = down
		}
	}
	if !p.from.enoughOwnersUp(rg, p.removed) {
		ids = append(ids, rg.Owners...)
	}
	return ids
}

func (p *proposal) leavesDataWithNobody(rg ring.Range) bool {
	return len(rg.Next) == 0 && slices.ContainsFunc(rg.Owners, func(id string) bool {
		owner, _ := p.from.Ring.Node(id)
		return !owner.Stateless
	})
}

func (p *proposal) countMoving() (count int) {
	for i := range p.ranges {
		if p.ranges[i].Moving {
			count++
		}
	}
	return count
}

// moved returns the fraction of all replicas that would be copied.
func (p *proposal) moved() float64 { return p.movedBy(p.ranges) }

// movedBy returns the part of moved that some of the ranges account for.
func (p *proposal) movedBy(ranges []ring.Range) float64 {
	var copied, total float64
	for _, rg := range p.ranges {
		total += rg.Fraction() * float64(len(rg.Final()))
	}
	for _, rg := range ranges {
		if len(rg.Owners) == 0 {
			continue // there is nothing to copy to a ring's first members
		}
		for _, id := range rg.Next {
			if p.rebuilt[id] || !slices.Contains(rg.Owners, id) {
				copied += rg.Fraction()
			}
		}
	}
	if total == 0 {
		return 0
	}
	return copied / total
}
