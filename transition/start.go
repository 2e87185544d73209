package transition

import (
	"cmp"
	"slices"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// start returns the step that takes up the first group of ready changes that
// can go on. It notes in v what the others wait for.
func (s *State) start(v *survey, now time.Time) *Step {
	for _, group := range s.groups(v.ready) {
		if together := s.applicable(group); len(together) > 1 {
			if step, _, err := s.try(together, now); err == nil && step != nil {
				return step
			}
		}
		// Changes that cannot go together may still go one by one.
		for i, c := range group {
			step, waits, err := s.try(group[i:i+1], now)
			if err != nil {
				return s.end(group[i:i+1], change.Failed, err.Error(), now)
			}
			if step != nil {
				return step
			}
			v.waits[c.ID] = waits
		}
	}
	return nil
}

// applicable leaves out the changes that are bound to fail, so that one of them
// does not cost each of the others a transition of its own.
func (s *State) applicable(group []Change) []Change {
	if len(group) == 1 {
		return group
	}
	w := wantedOf(s.Ring)
	return slices.DeleteFunc(slices.Clone(group), func(c Change) bool { return w.apply(&c.Batch) != nil })
}

func (s *State) try(changes []Change, now time.Time) (*Step, []change.Wait, error) {
	for i := range changes {
		if err := s.checkEpoch(&changes[i].Batch); err != nil {
			return nil, nil, err
		}
	}
	waits, err := s.awaitCopies(changes)
	if err != nil || len(waits) > 0 {
		return nil, waits, err
	}
	p, err := s.propose(changes)
	if err != nil {
		return nil, nil, err
	}
	waits, err = p.hindrances()
	if err != nil || len(waits) > 0 {
		return nil, waits, err
	}
	draft := p.draft(now)
	var step *Step
	if len(draft.Ranges) == 0 || s.Ring.NumNodes() == 0 {
		step, err = p.atOnce(draft)
	} else {
		step, err = p.announce(draft)
	}
	return step, nil, err
}

// hindrances returns what a proposal must wait for, or why it may not start at all.
func (p *proposal) hindrances() ([]change.Wait, error) {
	for _, c := range p.changes {
		if err := p.from.checkAbandons(p.wanted, &c.Batch); err != nil {
			return nil, err
		}
		if err := p.from.checkLeavesAMember(p.wanted, &c); err != nil {
			return nil, err
		}
	}
	if len(p.waits) > 0 {
		return p.waits, nil
	}
	if len(p.changes) > 1 {
		return nil, p.checkAccepted()
	}
	return nil, checkAccepted(&p.changes[0].Batch, change.SpansOf(p.atRisk))
}

// draft returns the next epoch, so far with only the ranges that move.
func (p *proposal) draft(now time.Time) *ring.Delta {
	draft, moving := p.from.Ring.Draft(now), 0
	for _, rg := range p.ranges {
		if rg.Moving {
			moving++
		}
	}
	draft.Ranges = slices.Grow(draft.Ranges, moving)
	for _, rg := range p.ranges {
		if rg.Moving {
			rg.Version = draft.Epoch
			draft.Ranges = append(draft.Ranges, rg)
		}
	}
	return draft
}

// atOnce commits changes that have nothing to copy: a ring's first members, or
// any that move no range.
func (p *proposal) atOnce(draft *ring.Delta) (*Step, error) {
	s, nodes := p.from, p.wanted.sorted()
	for i := range nodes {
		nodes[i].State = ring.Active
	}
	for i, rg := range draft.Ranges {
		draft.Ranges[i] = ring.Range{Span: rg.Span, Version: rg.Version, Owners: rg.Next}
	}
	s.setNodes(draft, nodes)
	s.setSettings(draft, p.wanted.settings)
	step := s.end(p.changes, change.Done, "", draft.Time)
	if len(draft.Nodes)+len(draft.Gone)+len(draft.Ranges) > 0 || draft.Settings != nil {
		var err error
		if step, err = s.seal(draft, p.changes); err != nil {
			return nil, err
		}
		step.ending(p.changes, change.Done, "").Departed = s.departures(draft, true)
	}
	step.Head.Skewed = p.skewed()
	return step, nil
}

func (p *proposal) announce(draft *ring.Delta) (*Step, error) {
	s := p.from
	draft.Phase = ring.Announce
	s.setNodes(draft, p.announced())
	step, err := s.seal(draft, p.changes)
	if err != nil {
		return nil, err
	}
	t := &Transition{
		Newest: s.Open[len(s.Open)-1].ID, Began: draft.Epoch, Entered: draft.Epoch, Since: draft.Time, Moved: p.moved(),
		Hurried: s.hurried(&p.changes[0].Batch) || len(p.wanted.nodes) == 0, Skewed: p.skewed(),
	}
	for _, c := range p.changes {
		t.Changes = append(t.Changes, c.ID)
	}
	step.Head.Active = t
	step.Entry.Began, step.Entry.Moved = t.Began, t.Moved
	return step, nil
}

// announced returns the members as they are while the transition runs.
func (p *proposal) announced() []ring.Node {
	s := p.from
	var nodes []ring.Node
	for _, n := range p.wanted.nodes {
		if _, member := s.Ring.Node(n.ID); !member {
			nodes = append(nodes, n)
		}
	}
	for _, old := range s.Ring.Nodes() {
		n, stays := p.wanted.nodes[old.ID]
		if stays {
			n.Weight, n.Zone, n.Tokens = old.Weight, old.Zone, old.Tokens
		} else {
			n = old
			n.State = ring.Leaving
		}
		n.Waived = s.Ring.Settings().Leased() && !old.Up && (p.force || s.dispensable(old, p.removed[old.ID]))
		nodes = append(nodes, n)
	}
	slices.SortFunc(nodes, byID)
	return nodes
}

// skewed returns the down nodes to which the target owes any imbalance.
func (p *proposal) skewed() (ids []string) {
	if p.target.Inherited && !p.target.Constrained {
		return p.from.Skewed
	}
	for _, n := range p.wanted.sorted() {
		if p.target.Constrained && !n.Up {
			ids = append(ids, n.ID)
		}
	}
	return ids
}

// applyInstant commits changes that move nothing, whatever phase the ring is in.
func (s *State) applyInstant(changes []Change, now time.Time) (*Step, error) {
	w, draft := wantedOf(s.Ring), s.Ring.Draft(now)
	changes = changes[:min(len(changes), maxBatched)]
	for i, c := range changes {
		if c.Batch.IfEpoch != 0 && i > 0 {
			changes = changes[:i]
			break
		}
		if err := cmp.Or(s.checkEpoch(&c.Batch), s.checkResume(&c.Batch), w.apply(&c.Batch)); err != nil {
			return s.end(changes[i:i+1], change.Failed, err.Error(), now), nil
		}
		if c.Batch.Resume {
			draft.Held = 0
		}
	}
	s.setNodes(draft, w.sorted())
	s.setSettings(draft, w.settings)
	if len(draft.Nodes) == 0 && draft.Settings == nil && draft.Held == s.Ring.Held() {
		return s.end(changes, change.Done, "", now), nil
	}
	step, err := s.seal(draft, changes)
	if err != nil {
		return nil, err
	}
	return step.ending(changes, change.Done, ""), nil
}
