package transition

import (
	"maps"
	"slices"

	"github.com/ringward/ringward/ring/change"
)

// Plan says what a batch would do if it ran next: after the running transition,
// if there is one, and with its new nodes up.
func (s *State) Plan(b change.Batch) (change.Plan, error) {
	if err := s.checkEpoch(&b); err != nil {
		return change.Plan{}, err
	}
	from := s
	if s.Active != nil {
		step, err := s.complete(s.Ring.Time())
		if err != nil {
			return change.Plan{}, err
		}
		from = s.After(step)
	}
	w := wantedOf(from.Ring)
	rest, err := from.remaining(w, b)
	if err != nil {
		return change.Plan{}, err
	}
	if err := from.vet(w, &rest); err != nil {
		return change.Plan{}, err
	}
	p, err := from.propose([]Change{{Batch: rest}})
	if err != nil {
		return change.Plan{}, err
	}
	plan := change.Plan{
		Epoch: s.Ring.Epoch(), Moved: p.moved(), Least: p.target.Least, Notes: p.target.Notes,
		Nodes: p.shares(), AtRisk: append([]change.Assignment{}, p.atRisk...),
	}
	if !from.instant(&rest) {
		plan.WaitingOn = from.obstacles(&rest)
	}
	if p.layout != nil {
		plan.Least = plan.Moved
	}
	if len(plan.WaitingOn) == 0 {
		plan.WaitingOn = p.waits
	}
	for _, err := range []error{from.checkAbandons(w, &rest), from.checkResume(&change.Batch{Resume: rest.Resume})} {
		if err != nil {
			plan.Notes = append(plan.Notes, err.Error())
		}
	}
	plan.WaitingOn = abridge(plan.WaitingOn)
	return plan, nil
}

func (p *proposal) shares() []change.Share {
	after := map[string]float64{}
	for _, n := range slices.Concat(p.from.Ring.Nodes(), p.wanted.sorted()) {
		after[n.ID] = 0
	}
	for _, rg := range p.ranges {
		for _, id := range rg.Final() {
			after[id] += rg.Fraction()
		}
	}
	shares := make([]change.Share, 0, len(after))
	for _, id := range slices.Sorted(maps.Keys(after)) {
		shares = append(shares, change.Share{ID: id, Before: p.from.Ring.Share(id), After: min(after[id], 1)})
	}
	return shares
}
