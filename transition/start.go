package transition

import (
	"slices"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// start returns the step that takes up the first group of ready changes that
// can go on, or nil. It notes in q what the changes that it passes over wait for.
func (s *State) start(q *queue, now time.Time) *Step {
	for _, group := range s.groups(q.ready) {
		if step := s.startTogether(group, now); step != nil {
			return step
		}
		// Changes that cannot go together may still go one by one.
		for _, c := range group {
			step, waits, err := s.tryToStart([]Change{c}, now)
			if err != nil {
				step = s.failStep(c, err, now)
			}
			if step != nil {
				return step
			}
			q.waits[c.ID] = waits
		}
	}
	return nil
}

// startTogether returns the step that starts several changes as one, or nil. It leaves
// out those that are bound to fail, so that one of them does not cost each of the
// others a transition of its own.
func (s *State) startTogether(group []Change, now time.Time) *Step {
	if len(group) < 2 {
		return nil
	}
	w := wantedOf(s.Ring)
	var applicable []Change
	for _, c := range group {
		if err := w.apply(&c.Batch); err == nil {
			applicable = append(applicable, c)
		}
	}
	if len(applicable) < 2 {
		return nil
	}
	step, _, err := s.tryToStart(applicable, now)
	if err != nil {
		return nil // trying them one by one will show whose error it is
	}
	return step
}

// tryToStart returns one of three things: the step that starts the changes, what they
// must wait for, or why they cannot be carried out.
func (s *State) tryToStart(changes []Change, now time.Time) (*Step, []change.Wait, error) {
	for i := range changes {
		// The ring has moved on since a change began, if only by its own waves.
		if err := s.checkEpoch(&changes[i].Batch); err != nil && s.BegunOf(changes[i].ID) == nil {
			return nil, nil, err
		}
	}
	waits, err := s.awaitCopies(changes)
	if err != nil || len(waits) > 0 {
		return nil, waits, err
	}
	if s.pausedChangeUndoneBy(changes) != 0 {
		return nil, s.waitsOf(s.LeftOut), nil
	}
	p, err := s.propose(changes)
	if err != nil {
		return nil, nil, err
	}
	waits, err = p.checkStart()
	if err != nil || len(waits) > 0 {
		return nil, waits, err
	}
	draft := p.draft(now)
	hasNothingToCopy := len(draft.Ranges) == 0 || s.Ring.NumNodes() == 0
	if hasNothingToCopy {
		step, err := p.completeAtOnce(draft)
		return step, nil, err
	}
	w := p.nextWave(draft.Ranges)
	if len(w.ranges) == 0 {
		return nil, s.waitsOf(s.LeftOut), nil
	}
	step, err := p.announce(draft, w)
	return step, nil, err
}

// checkStart returns what a proposal must wait for, or why it may not start at all.
func (p *proposal) checkStart() ([]change.Wait, error) {
	for _, c := range p.changes {
		if err := p.from.checkKeepsData(p.wanted, &c.Batch); err != nil {
			return nil, err
		}
		if err := p.from.checkLeavesAMember(p.wanted, &c); err != nil {
			return nil, err
		}
	}
	if len(p.waits) > 0 {
		return p.waits, nil
	}
	if p.evictsWithoutReceivers() {
		return []change.Wait{{Why: "the eviction would lower the number of copies, since too few nodes are up: bring one back, or join another"}}, nil
	}
	if err := p.checkWithin(); err != nil {
		return nil, err
	}
	return nil, p.checkAccepted()
}

// draft returns the next epoch, so far with only the ranges that move.
func (p *proposal) draft(now time.Time) *ring.Delta {
	draft := p.from.Ring.Draft(now)
	draft.Ranges = slices.Grow(draft.Ranges, p.countMoving())
	for _, rg := range p.ranges {
		if rg.Moving {
			rg.Version = draft.Epoch
			draft.Ranges = append(draft.Ranges, rg)
		}
	}
	return draft
}

// completeAtOnce commits changes that have nothing to copy, and so need no phases:
// a ring's first members, or any that move no range.
func (p *proposal) completeAtOnce(draft *ring.Delta) (*Step, error) {
	s := p.from
	p.wanted.settle(leaversOf(p.others))
	for i, rg := range draft.Ranges {
		draft.Ranges[i] = ring.Range{Span: rg.Span, Version: rg.Version, Owners: rg.Next}
	}
	s.setNodes(draft, p.wanted.sorted())
	s.setSettings(draft, p.wanted.settings)
	step, err := s.doneStep(draft, p.changes)
	if err != nil {
		return nil, err
	}
	step.Head.DownWhenPlaced = p.downWhenPlaced()
	if step.Ring != nil {
		step.dropTargets(p.changes)
	}
	return step, nil
}

// announce begins the transition of a wave.
func (p *proposal) announce(draft *ring.Delta, w wave) (*Step, error) {
	s := p.from
	draft.Phase = ring.Announce
	draft.Ranges = w.ranges
	s.setNodes(draft, p.membersDuringTransition())
	step, err := s.epochStep(draft, p.changes)
	if err != nil {
		return nil, err
	}
	p.begin(step)
	t := &Transition{
		Changes:        changeIDs(p.changes),
		Newest:         s.Open[len(s.Open)-1].ID,
		Began:          draft.Epoch,
		Entered:        draft.Epoch,
		Since:          draft.Time,
		Moved:          p.movedBy(w.ranges),
		More:           w.more,
		Trial:          w.trial,
		SkipsOverlap:   p.skipsOverlap(),
		DownWhenPlaced: p.downWhenPlaced(),
	}
	if finished := step.Head.BegunOf(t.Changes[0]).Waves; w.more || finished > 0 {
		t.Wave = finished + 1
	}
	step.Head.Active = t
	step.Head.Target = nil
	if t.Wave != 0 {
		step.Head.Target = p.targetToStore()
	}
	step.Entry.Began = t.Began
	step.Entry.Wave = t.Wave
	step.Entry.Moved = t.Moved
	return step, nil
}

func (p *proposal) skipsOverlap() bool {
	emptiesTheRing := len(p.wanted.nodes) == 0
	return emptiesTheRing || p.from.skipsOverlap(&p.changes[0].Batch)
}

// membersDuringTransition returns the old members and the new, sorted.
func (p *proposal) membersDuringTransition() []ring.Node {
	s := p.from
	var nodes []ring.Node
	for _, n := range p.wanted.nodes {
		if !s.isMember(n.ID) {
			nodes = append(nodes, n)
		}
	}
	otherLeavers := leaversOf(p.others)
	for _, old := range s.Ring.Nodes() {
		n, stays := p.wanted.nodes[old.ID]
		if stays {
			// What placement goes by takes effect only with the last wave.
			n.Weight, n.Zone, n.Tokens = old.Weight, old.Zone, old.Tokens
			if n.State != ring.Joining {
				n.State = stateBetweenWaves(otherLeavers[n.ID])
			}
		} else {
			n = old
			n.State = ring.Leaving
		}
		n.Waived = p.goesOnWithout(old)
		nodes = append(nodes, n)
	}
	slices.SortFunc(nodes, byID)
	return nodes
}

// goesOnWithout reports whether a member is down, and the transition's barriers and
// copies are to do without it.
func (p *proposal) goesOnWithout(n ring.Node) bool {
	if n.Up || !p.from.rules().phasesAwaitNodes {
		return false
	}
	return p.force || p.from.dispensable(n, p.removed)
}

// downWhenPlaced returns the down nodes to which the target owes any imbalance.
func (p *proposal) downWhenPlaced() (ids []string) {
	switch {
	case p.followed != nil:
		return p.followed.DownWhenPlaced
	case p.target.Constrained:
		for _, n := range p.wanted.sorted() {
			if !n.Up {
				ids = append(ids, n.ID)
			}
		}
		return append(ids, p.avoidedHeirs()...)
	case p.target.Inherited:
		return p.from.DownWhenPlaced // nothing was placed afresh, so the old imbalance stays
	}
	return nil
}
