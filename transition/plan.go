package transition

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ringward/ringward/ring/change"
)

// wouldFail begins the note on a change that would be stored, and end at its start.
const wouldFail = "the change would then fail: "

// Plan says all that a batch would do if it were submitted now, and its new
// nodes were up. A batch that makes no sense here is an error. One that could
// be carried out, but that Admit would refuse, has a plan that says so.
// A rollback must first be spelled out by Rollback.
func (s *State) Plan(b change.Batch) (change.Plan, error) {
	s, _ = s.withoutSuperseded(&b)
	r, err := s.review(b, reviewOptions{checkExactness: true})
	if err != nil {
		return change.Plan{}, err
	}
	plan := change.Plan{
		UID:        s.Ring.UID(),
		Epoch:      s.Ring.Epoch(),
		Summary:    summaryAsAsked(b),
		Effects:    []change.Effect{},
		Nodes:      s.unchangedShares(),
		AtRisk:     []change.Assignment{},
		NotMembers: s.notMembers(&b),
		UnderWay:   r.UnderWay,
		Exact:      r.inexact == nil,
	}
	switch {
	case r.UnderWay != 0 && s.Runs(r.UnderWay):
		plan.WaitingOn = s.WaitingOn()
		plan.AtRisk = append(plan.AtRisk, ownersOf(s.Ring, s.atRiskNow(&b))...)
	case r.UnderWay != 0:
		err = s.foresee(&plan, s.openChange(r.UnderWay))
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
	if refused == nil && !r.Batch.Empty() {
		refused = s.checkPlanWithin(&r.Batch, &plan)
	}
	if refused == nil && s.mayLoseData(&r.Batch) {
		refused = checkDigest(&b, plan.AtRisk)
	}
	if len(s.keptOutBy(&r.Batch)) > 0 {
		plan.NothingToDo = false
	}
	plan.Notes = append(plan.Notes, s.remarks(&b, &plan)...)
	if refused != nil {
		markRefused(&plan, refused.Error())
	}
	return plan, nil
}

// markRefused puts a refusal into a plan. The same rule may also have shown as a failure
// or a wait at the start, which a change that is not stored never gets to.
func markRefused(plan *change.Plan, why string) {
	plan.Refusal = why
	plan.NothingToDo = false
	plan.Notes = slices.DeleteFunc(plan.Notes, func(note string) bool { return note == wouldFail+why })
	plan.Notes = append(plan.Notes, why)
	plan.WaitingOn = slices.DeleteFunc(plan.WaitingOn, func(w change.Wait) bool { return strings.HasSuffix(w.Why, why) })
}

// summaryAsAsked leaves out what a rollback was spelled out as.
func summaryAsAsked(b change.Batch) string {
	if b.Rollback != 0 {
		b = change.Batch{Rollback: b.Rollback, Force: b.Force}
	}
	return b.Summary()
}

// foresee fills in what a change would do from the state that it will start from.
func (s *State) foresee(plan *change.Plan, c Change) error {
	if c.Batch.OnlySetsPace() {
		plan.Effects = append(plan.Effects, s.paceEffects(&c.Batch)...)
		return nil // it waits for nothing
	}
	f, err := s.forecast(c)
	if err != nil {
		return err
	}
	b := &c.Batch
	plan.Notes = abridgeNotes(f.notes)
	plan.WaitingOn = f.waits
	plan.AtRisk = append(plan.AtRisk, ownersOf(s.Ring, s.atRiskNow(b))...)

	var failure error
	movesRanges := false
	if f.isInstant(b) {
		failure = f.describeInstant(plan)
	} else {
		var p *proposal
		p, failure = f.propose(f.subjectWithCompanions())
		if failure == nil {
			movesRanges = p.countMoving() > 0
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
	plan.Effects = append(plan.Effects, cordonEffects(&b.Cordoning)...)
	if c.ID == 0 || s.hasPaceToSet(&c) {
		plan.Effects = slices.Insert(plan.Effects, 0, s.paceEffects(b)...)
	}

	changesNothing := failure == nil && !movesRanges && len(plan.Effects) == 0
	nothingComesFirst := len(plan.WaitingOn) == 0 && len(s.Open) == 0
	plan.NothingToDo = changesNothing && nothingComesFirst
	return nil
}

// describeInstant fills in the plan of a change that moves nothing.
func (f *forecast) describeInstant(plan *change.Plan) error {
	b := &f.subject.Batch
	w := wantedOf(f.Ring)
	if err := w.apply(b); err != nil {
		return err
	}
	plan.Effects = effects(f.Ring, w, nil)
	plan.Nodes = f.unchangedShares()
	if b.Resume {
		plan.Effects = append(plan.Effects, change.Effect{Kind: change.Resumes, Text: "Resumes the ring as it was restored, so nodes drop what it does not give them."})
	}
	return nil
}

// describe fills in the plan of a proposal's first change.
func (p *proposal) describe(plan *change.Plan) {
	s := p.from
	plan.Effects = p.effects()
	plan.Nodes = p.shares()
	plan.Moved = p.moved()
	plan.Least = p.target.Least
	if p.layout != nil {
		plan.Least = plan.Moved
	}
	plan.Notes = append(plan.Notes, p.target.Notes...)
	if p.wanted.tooFewToWrite() {
		plan.Notes = append(plan.Notes, "every write will fail until more nodes join or replicas is lowered")
	}

	waits, err := s.awaitCopies(p.changes)
	if err == nil && len(waits) == 0 {
		waits, err = p.checkStart()
	}
	if err != nil {
		plan.Notes = append(plan.Notes, wouldFail+err.Error())
	}
	if obstacles := s.obstacles(&p.changes[0].Batch); len(obstacles) > 0 {
		waits = obstacles // the change does not get as far as the others
	}
	plan.WaitingOn = append(plan.WaitingOn, waits...)
}

// remarks explain what may surprise in a plan.
func (s *State) remarks(b *change.Batch, plan *change.Plan) (notes []string) {
	members := filter(idsOf(b.Join), s.isMember)
	if len(members) > 0 && b.Rollback == 0 && plan.UnderWay == 0 {
		notes = append(notes, change.AboutNodes(members, "{is} {a member} already, so joining {them} updates {them}"))
	}
	if len(plan.NotMembers) > 0 {
		notes = append(notes, change.AboutNodes(plan.NotMembers, "{is} not {a member}"))
	}
	if returners := s.keptOutBy(b); len(returners) > 0 {
		notes = append(notes, "node "+change.Some(returners)+" could come back by itself, and this keeps it out")
	}
	live := filter(b.Removals(), s.hasLiveCopy)
	if b.Force && len(live) > 0 && len(plan.AtRisk) > 0 {
		notes = append(notes, change.AboutNodes(live, "{is} up, but force would go on without {its} data if {it} went down before that is copied"))
	}
	ahead := s.Ahead()
	if b.Force && b.Resume && len(ahead) > 0 {
		notes = append(notes, change.AboutNodes(ahead, "{has} seen ranges move after the backup, and resuming loses their data"))
	}
	firstMembersWait := s.Ring.NumNodes() == 0 && s.Ring.Held() == 0 && len(plan.WaitingOn) > 0
	if firstMembersWait {
		notes = append(notes, "servers that do not embed Ringward's node library need a ring created with handoff timed")
	}
	return notes
}

// keptOutBy returns the former members that a batch keeps from coming back.
func (s *State) keptOutBy(b *change.Batch) []string {
	if b.Stopping != "" {
		return nil
	}
	return filter(b.Leave, s.mayComeBack)
}

// notMembers returns the ids that a batch removes in vain.
func (s *State) notMembers(b *change.Batch) []string {
	later := s.afterOpenChanges()
	return filter(b.Removals(), func(id string) bool { return !s.isMember(id) && !later.has(id) })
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
		share := s.Ring.Share(n.ID)
		shares = append(shares, change.Share{ID: n.ID, Before: share, After: share})
	}
	return shares
}

// shares returns the share of every old and new member, sorted by id.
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
