package transition

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// Plan says all that a batch would do if it were submitted now, and its new
// nodes were up. A batch that makes no sense here is an error. One that could
// be carried out, but that Admit would refuse, has a plan that says so.
// A rollback must first be spelled out by Rollback.
func (s *State) Plan(b change.Batch) (change.Plan, error) {
	r, err := s.review(b, reviewOptions{exactness: true})
	if err != nil {
		return change.Plan{}, err
	}
	plan := change.Plan{
		Epoch: s.Ring.Epoch(), Summary: summaryAsAsked(b), Effects: []change.Effect{}, Nodes: s.unchangedShares(), AtRisk: []change.Assignment{},
		NotMembers: s.notMembers(&b), UnderWay: r.UnderWay, Exact: r.inexact == nil,
	}
	switch {
	case r.UnderWay != 0 && s.Runs(r.UnderWay):
		plan.WaitingOn = s.WaitingOn()
		plan.AtRisk = append(plan.AtRisk, assignments(s.Ring, s.exposed(&b))...)
	case r.UnderWay != 0:
		err = s.foresee(&plan, s.open(r.UnderWay))
	case r.Batch.Empty():
		plan.NothingToDo = true
	default:
		err = s.foresee(&plan, Change{Batch: r.Batch})
	}
	refused := r.refusal(&b)
	if err != nil {
		return change.Plan{}, cmp.Or(refused, err)
	}
	if len(plan.AtRisk) > change.MaxListedLoss {
		plan.AtRiskDigest = change.DigestOf(plan.AtRisk)
	}
	if refused == nil && s.mayLoseData(&r.Batch) {
		refused = checkDigest(&b, plan.AtRisk)
	}
	plan.Notes = append(plan.Notes, s.remarks(&b, &plan)...)
	if refused != nil {
		plan.Refusal, plan.NothingToDo = refused.Error(), false
		plan.Notes = append(slices.DeleteFunc(plan.Notes, func(note string) bool { return note == wouldFail+plan.Refusal }), plan.Refusal)
		plan.WaitingOn = slices.DeleteFunc(plan.WaitingOn, func(w change.Wait) bool { return strings.HasSuffix(w.Why, plan.Refusal) })
	}
	return plan, nil
}

// wouldFail begins the note on a change that would be stored, and end at its start.
const wouldFail = "the change would then fail: "

// summaryAsAsked leaves out what a rollback was spelled out as.
func summaryAsAsked(b change.Batch) string {
	if b.Rollback != 0 {
		b = change.Batch{Rollback: b.Rollback, Force: b.Force}
	}
	return b.Summary()
}

// foresee fills in what a change would do from the state that it will start from.
func (s *State) foresee(plan *change.Plan, c Change) error {
	f, err := s.forecast(c)
	if err != nil {
		return err
	}
	plan.Notes, plan.WaitingOn = abridgeNotes(f.notes), f.waits
	b, moves := &c.Batch, false
	plan.AtRisk = append(plan.AtRisk, assignments(s.Ring, s.exposed(b))...)
	var failure error
	if f.instant(b) {
		failure = f.describeInstant(plan)
	} else {
		var p *proposal
		p, failure = f.propose(f.subjectWithCompanions())
		if failure == nil {
			moves = slices.ContainsFunc(p.ranges, func(rg ring.Range) bool { return rg.Moving })
			p.describe(plan)
			plan.AtRisk = s.atRisk(b, p)
		}
	}
	if failure != nil {
		// The batch is valid if all the open changes go well, so it would be stored.
		plan.Notes = append(plan.Notes, wouldFail+failure.Error())
		plan.WaitingOn = append(plan.WaitingOn, f.obstacles(b)...)
	}
	plan.WaitingOn = abridge(plan.WaitingOn)
	plan.NothingToDo = failure == nil && !moves && len(plan.Effects)+len(plan.WaitingOn)+len(s.Open) == 0
	return nil
}

// describeInstant fills in the plan of a change that moves nothing.
func (f *forecast) describeInstant(plan *change.Plan) error {
	b, w := &f.subject.Batch, wantedOf(f.Ring)
	if err := w.apply(b); err != nil {
		return err
	}
	plan.Effects, plan.Nodes = effects(f.Ring, w, nil), f.unchangedShares()
	if b.Resume {
		plan.Effects = append(plan.Effects, change.Effect{Kind: change.Resumes, Text: "Resumes the ring as it was restored, so nodes drop what it does not give them."})
	}
	return nil
}

// describe fills in the plan of a proposal's first change.
func (p *proposal) describe(plan *change.Plan) {
	s, b := p.from, &p.changes[0].Batch
	plan.Effects, plan.Nodes = effects(s.Ring, p.wanted, p.rebuilt), p.shares()
	plan.Moved, plan.Least = p.moved(), p.target.Least
	if p.layout != nil {
		plan.Least = plan.Moved
	}
	plan.Notes = append(plan.Notes, p.target.Notes...)
	if p.wanted.tooFewToWrite() {
		plan.Notes = append(plan.Notes, "every write will fail until more nodes join or replicas is lowered")
	}
	waits, err := s.awaitCopies(p.changes)
	if err == nil && len(waits) == 0 {
		waits, err = p.hindrances()
	}
	if err != nil {
		plan.Notes = append(plan.Notes, wouldFail+err.Error())
	}
	obstacles := s.obstacles(b)
	if len(obstacles) > 0 {
		waits = obstacles
	}
	plan.WaitingOn = append(plan.WaitingOn, waits...)
}

// remarks explain what may surprise in a plan.
func (s *State) remarks(b *change.Batch, plan *change.Plan) (notes []string) {
	members := slices.DeleteFunc((&change.Batch{Join: b.Join}).Nodes(), func(id string) bool { return !s.isMember(id) })
	if len(members) > 0 && b.Rollback == 0 && plan.UnderWay == 0 {
		notes = append(notes, "node "+change.Some(members)+" is a member already, so joining it updates it")
	}
	live := slices.DeleteFunc(b.Removals(), func(id string) bool { return !s.keepsData(id) })
	if b.Force && len(live) > 0 && len(plan.AtRisk) > 0 {
		notes = append(notes, "node "+change.Some(live)+" is up, but force would go on without its data if it went down before that is copied")
	}
	ahead := s.Ahead()
	if b.Force && b.Resume && len(ahead) > 0 {
		notes = append(notes, "node "+change.Some(ahead)+" has seen ranges move after the backup, and resuming loses their data")
	}
	if len(plan.WaitingOn) > 0 && s.Ring.NumNodes() == 0 && s.Ring.Held() == 0 {
		notes = append(notes, "servers that do not embed Ringward's node library need a ring created with handoff timed")
	}
	return notes
}

func (s *State) isMember(id string) bool {
	_, member := s.Ring.Node(id)
	return member
}

// notMembers returns the ids that a batch removes in vain.
func (s *State) notMembers(b *change.Batch) []string {
	eventual := s.eventual()
	return slices.DeleteFunc(b.Removals(), func(id string) bool {
		_, comes := eventual.nodes[id]
		return comes || s.isMember(id)
	})
}

func abridgeNotes(notes []string) []string {
	const most = 10
	if len(notes) <= most {
		return notes
	}
	return append(notes[:most:most], fmt.Sprintf("and %d more changes", len(notes)-most))
}

func (s *State) unchangedShares() []change.Share {
	shares := make([]change.Share, 0, s.Ring.NumNodes())
	for _, n := range s.Ring.Nodes() {
		shares = append(shares, change.Share{ID: n.ID, Before: s.Ring.Share(n.ID), After: s.Ring.Share(n.ID)})
	}
	return shares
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
