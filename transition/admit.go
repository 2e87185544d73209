package transition

import (
	"cmp"
	"reflect"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// Admission is the verdict on a valid request.
type Admission struct {
	// Batch is what is left to do, given the changes that are open already.
	Batch change.Batch
	// UnderWay, if the batch is empty, is the open change that does what was
	// asked. It is zero if the ring is already as asked.
	UnderWay uint64
	// Supersedes are the open changes that must be aborted before the batch is stored.
	Supersedes []uint64
}

// Admit checks a request against the ring as its open changes will leave it.
// A rollback must first be spelled out by Rollback.
func (s *State) Admit(b change.Batch) (Admission, error) {
	s, superseded := s.withoutSuperseded(&b)
	r, err := s.review(b, reviewOptions{checkExactness: b.IfEpoch != 0})
	if err != nil {
		return Admission{}, err
	}
	if err := r.refusal(&b); err != nil {
		return Admission{}, err
	}
	var plan change.Plan
	takesRiskAsItIs := s.mayLoseData(&r.Batch) && r.Batch.AcceptLoss == nil
	if takesRiskAsItIs || b.Within != nil && !r.Batch.Empty() {
		if err := s.foresee(&plan, Change{Batch: r.Batch}); err != nil {
			return Admission{}, err
		}
		if err := s.checkPlanWithin(&r.Batch, &plan); err != nil {
			return Admission{}, err
		}
	}
	if takesRiskAsItIs {
		if err := checkDigest(&b, plan.AtRisk); err != nil {
			return Admission{}, err
		}
		r.Batch.AcceptLoss = change.SpansOf(plan.AtRisk)
	}
	r.Batch.AcceptDigest = "" // the spans themselves are stored
	r.Supersedes = superseded
	return r.Admission, nil
}

// review is what Admit and Plan both make of a batch, so that they agree.
type review struct {
	Admission
	// objection is why the batch is refused, although it could be carried out.
	objection error
	// inexact is why it might not run exactly as planned, and so cannot have if_epoch.
	inexact error
}

// refusal returns the error with which submitting the batch is answered, or nil.
func (r *review) refusal(b *change.Batch) error {
	if b.IfEpoch != 0 && r.inexact != nil {
		return r.inexact
	}
	return r.objection
}

type reviewOptions struct {
	// checkExactness asks for the review's inexact. That goes through every open
	// change, which a fleet that starts together should not pay for with each join.
	checkExactness bool
}

// review returns an error for a batch that makes no sense on this ring.
func (s *State) review(asked change.Batch, options reviewOptions) (review, error) {
	if err := cmp.Or(s.CheckUID(asked.IfUID), s.checkEpoch(&asked)); err != nil {
		return review{}, err
	}
	if err := s.checkStopping(&asked); err != nil {
		return review{}, err
	}
	if asked.AcceptLoss != nil {
		// A request may give the spans in any order. An empty list must not become nil.
		asked.AcceptLoss = append(ring.Spans{}, ring.Spans(asked.AcceptLoss).Union(nil)...)
	}
	asked = s.withLateReplacementsAsJoins(asked, s.fieldsIfGoing, s.afterOpenChanges)
	w := s.afterOpenChangesFor(&asked)
	// A node that a change waits to remove can still be given an address, and be
	// rebuilt: that change may be waiting for just this.
	if s.isInstant(&asked) || s.onlyRebuilds(&asked) {
		w.nodes, w.unlisted = s.presentMembersAsUpdated(), 0
	}
	rest, err := s.remaining(w, asked)
	if err != nil {
		return review{}, err
	}
	var r review
	if options.checkExactness {
		r.inexact = s.checkAtRest()
	}
	if rest.Empty() {
		r.Admission = Admission{Batch: rest, UnderWay: s.newestRelatedChange(&asked)}
		return r, nil
	}

	s.keepUnfinished(&rest, &asked)
	if err := s.checkMarks(w, &rest); err != nil {
		return review{}, err
	}
	before := s.headcount(w)
	if err := s.applyAndCheck(w, &rest); err != nil {
		return review{}, err
	}
	if err := s.checkNeedsNoWaitingJoin(&rest); err != nil {
		return review{}, err
	}
	r.Batch = rest
	if options.checkExactness && r.inexact == nil {
		r.inexact = s.checkUnaffected(&asked, &rest)
	}
	r.objection = cmp.Or(
		checkAccepted(&rest, s.atRiskNow(&rest)),
		s.checkResume(&rest),
		s.checkKeepsData(w, &rest),
		s.checkCopies(before, w, &rest),
	)
	return r, nil
}

// onlyRebuilds reports whether a batch names one node, to rebuild its lost disk.
func (s *State) onlyRebuilds(b *change.Batch) bool {
	ids := b.Nodes()
	return len(ids) == 1 && b.Rebuilds(ids[0]) && s.wiped(ids[0])
}

// applyAndCheck applies a new request to w, and checks the result.
func (s *State) applyAndCheck(w *wanted, b *change.Batch) error {
	if err := w.checkNewAddresses(b); err != nil {
		return err
	}
	if err := w.apply(b); err != nil {
		return err
	}
	if err := cmp.Or(s.checkDrain(w, b), s.checkLayoutAroundCordons(b.Layout)); err != nil {
		return err
	}
	if s.isInstant(b) {
		return nil // the other checks are about placement
	}
	if err := w.check(); err != nil && !s.fitsBeforeWaitingNodes(b) {
		return err
	}
	return refusal.Invalid.Wrap(w.checkLayout(b.Layout))
}

func (s *State) checkEpoch(b *change.Batch) error {
	if b.IfEpoch != 0 && b.IfEpoch != s.Ring.Epoch() {
		return refusal.Conflict.Errorf("the ring is at epoch %d, not %d: plan again", s.Ring.Epoch(), b.IfEpoch)
	}
	return nil
}

// checkAtRest returns an error if another change would make an epoch first.
func (s *State) checkAtRest() error {
	if s.Busy() {
		return refusal.Conflict.Errorf("other changes are about to take the ring past epoch %d: plan again once they have ended", s.Ring.Epoch())
	}
	return nil
}

// checkUnaffected returns an error if changes that wait have altered what is left of a batch.
func (s *State) checkUnaffected(asked, rest *change.Batch) error {
	if len(s.Open) == 0 {
		return nil
	}
	alone, _ := s.remaining(wantedOf(s.Ring), *asked)
	if !reflect.DeepEqual(alone, *rest) {
		return refusal.Conflict.Errorf("change %d concerns the same node or setting, so the plan would not hold: wait for it or abort it, then plan again", s.newestRelatedChange(asked))
	}
	return s.checkReleasesNoChange(rest)
}

// checkReleasesNoChange returns an error if a batch withdraws a join behind which another change waits.
func (s *State) checkReleasesNoChange(b *change.Batch) error {
	behind, removed := s.queue().behind, setOf(b.Removals())
	for _, c := range s.Open {
		if behind[c.ID] == 0 {
			continue
		}
		if first := s.openChange(behind[c.ID]); anyIn(first.Batch.Arrivals(), removed) {
			return refusal.Conflict.Errorf("change %d could start once change %d is withdrawn, so the plan may not hold: abort change %[2]d, then plan again", c.ID, first.ID)
		}
	}
	return nil
}
