package purge

import (
	"errors"
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
)

// Range is one whose deletes a Round purges.
type Range struct {
	ring.Span
	Version uint64
	// Owners has the round's leader first.
	Owners []lease.Peer
	// Obstacle, unless empty, is why its deletes have to stay. The round only says so.
	Obstacle string

	hasDeletes, givenUp bool
}

// Step is what a Round needs next. With no field set, it has ended.
type Step struct {
	// Scan is for the leader's Store.NextDeletes, with After. Give the result to Found.
	Scan  ring.Spans
	After *Delete
	// Request is to be sent to To, under Version. Give the result to Answered.
	Request *Request
	To      lease.Peer
	Version uint64
	// AwaitWrites asks for a wait in which the writes that are under way can finish. One
	// that takes longer fails, so the length of the wait has no bearing on safety.
	AwaitWrites bool
	// Pause asks for a short wait, since an owner is busy.
	Pause bool
}

// Outcome is what came of a Round.
type Outcome struct {
	// Purged counts the deletes that are gone from the leader, which removes them last.
	Purged uint64
	// Failed is where another round may do better.
	Failed ring.Spans
	// Problem is why some deletes have stayed, or "".
	Problem string
}

// Round purges the deletes of some ranges that do not move. Their first owner leads it:
//
//  1. It finds the highest count of its deletes there.
//  2. Every owner advises that count, and a while later seals it.
//  3. Batch by batch, every owner stores the deletes up to that count, and then removes them.
//
// Each request goes to all owners of a range, under its version, before the next goes to
// any. A range drops out as soon as one of them fails. An exclusive owner stamps its own
// writes and has no replicas, so there the round only removes.
type Round struct {
	Outcome

	// ranges are sorted.
	ranges    []Range
	exclusive bool
	order     uint64

	// surveying is true during step 1, whose result is count.
	surveying bool
	count     uint64
	// after is the last delete that the present scan has found.
	after *Delete
	ended bool

	// actions have yet to be begun, for the deletes in batch.
	actions []Action
	batch   []Delete
	// steps are those of the action that has been begun.
	steps []Step
}

// NewRound returns a round for sorted ranges. order is as in Request.
func NewRound(ranges []Range, handoff ring.Handoff, order uint64) *Round {
	exclusive := handoff == ring.Exclusive
	return &Round{ranges: ranges, exclusive: exclusive, order: order, surveying: !exclusive}
}

// Next returns the next step. Call it again once that has been carried out.
func (r *Round) Next() Step {
	for len(r.steps) == 0 && len(r.actions) > 0 {
		r.begin(r.actions[0])
		r.actions = r.actions[1:]
	}
	if len(r.steps) > 0 {
		step := r.steps[0]
		if step.Request == nil {
			r.steps = r.steps[1:]
		}
		return step
	}
	if r.ended {
		return Step{}
	}
	return Step{Scan: r.spansToScan(), After: r.after}
}

func (r *Round) spansToScan() (spans ring.Spans) {
	for _, rg := range r.ranges {
		mayHaveDeletes := r.surveying || r.exclusive || rg.hasDeletes
		if mayHaveDeletes && !rg.givenUp {
			spans = spans.Add(rg.Span)
		}
	}
	return spans
}

// Found takes the result of a Scan.
func (r *Round) Found(deletes []Delete) {
	switch {
	case len(deletes) > 0:
		r.after = new(deletes[len(deletes)-1])
		r.take(deletes)
	case r.surveying:
		r.surveying = false
		r.after = nil
		r.actions = []Action{Advise, Seal}
	default:
		r.ended = true
	}
}

func (r *Round) take(deletes []Delete) {
	r.batch = nil
	for _, d := range deletes {
		rg := r.rangeOf(d.Hash)
		switch {
		case rg.Obstacle != "":
			rg.givenUp = true
			r.noteProblem(rg.Obstacle)
		case r.surveying:
			rg.hasDeletes = true
			r.count = max(r.count, d.Stamp.Count())
		case r.exclusive || r.isSealed(d):
			r.batch = append(r.batch, d)
		}
	}
	if r.exclusive {
		r.actions = []Action{Remove}
	} else if !r.surveying {
		r.actions = []Action{Keep, Remove}
	}
}

// isSealed is false for a delete that has come since the survey, with a higher count.
func (r *Round) isSealed(d Delete) bool { return d.Stamp.Count() <= r.count }

func (r *Round) rangeOf(hash uint64) *Range {
	return &r.ranges[sort.Search(len(r.ranges), func(i int) bool { return r.ranges[i].Last >= hash })]
}

// begin plans an action's requests, one for each owner. The leader's comes last. So if
// the round is cut short, the leader still has the deletes for the next one.
func (r *Round) begin(action Action) {
	raisesFloors := action == Advise || action == Seal
	batch := r.batch
	for _, rg := range r.ranges {
		end := sort.Search(len(batch), func(i int) bool { return batch[i].Hash > rg.Last })
		deletes := batch[:end]
		batch = batch[end:]
		isConcerned := len(deletes) > 0 || raisesFloors && rg.hasDeletes
		if rg.givenUp || !isConcerned {
			continue
		}
		for _, owner := range rg.Owners {
			step := r.stepFor(owner, action)
			step.Version = max(step.Version, rg.Version)
			step.Request.Spans = step.Request.Spans.Add(rg.Span)
			step.Request.Deletes = append(step.Request.Deletes, deletes...)
		}
	}
	slices.Reverse(r.steps)
	if action == Advise && len(r.steps) > 0 {
		r.steps = append(r.steps, Step{AwaitWrites: true})
	}
}

func (r *Round) stepFor(owner lease.Peer, action Action) *Step {
	i := slices.IndexFunc(r.steps, func(s Step) bool { return s.To.ID == owner.ID })
	if i < 0 {
		i = len(r.steps)
		r.steps = append(r.steps, Step{To: owner, Request: &Request{Action: action, Count: r.count, Order: r.order}})
	}
	return &r.steps[i]
}

// Answered takes the result of a Request: for a Remove, how many deletes are gone.
func (r *Round) Answered(removed int, err error) {
	refusal, refused := errors.AsType[*guard.Refusal](err)
	if refused && strings.Contains(refusal.Reason, StillComparing) {
		r.steps = slices.Insert(r.steps, 0, Step{Pause: true})
		return
	}
	step := r.steps[0]
	r.steps = r.steps[1:]
	if err != nil {
		r.giveUp(step, err)
	} else if step.To.ID == r.ranges[0].Owners[0].ID {
		r.Purged += uint64(removed)
	}
}

// giveUp takes the ranges of a request that has failed out of the round.
func (r *Round) giveUp(failed Step, err error) {
	r.noteProblem(fmt.Sprintf("%s failed to %s: %v", failed.To.ID, failed.Request.Action, err))
	spans := failed.Request.Spans
	if !errors.Is(err, ErrTakesNoPart) {
		r.Failed = r.Failed.Union(spans)
	}
	for i := range r.ranges {
		if spans.Overlaps(r.ranges[i].Span) {
			r.ranges[i].givenUp = true
		}
	}
	for _, step := range r.steps {
		if step.Request != nil {
			step.Request.Deletes = slices.DeleteFunc(step.Request.Deletes, func(d Delete) bool { return spans.Contains(d.Hash) })
		}
	}
}

func (r *Round) noteProblem(problem string) {
	if r.Problem == "" {
		r.Problem = problem
	}
}
