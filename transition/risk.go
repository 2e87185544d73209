package transition

import (
	"cmp"
	"slices"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
)

// A forced change loses no key outside its plan. To that end it is stored with
// the spans that the plan named, as its AcceptLoss, and these are checked at the
// two places where force does without data: at the start of a transition, and at
// the barrier of cutover.

var errMoreAtRisk = refusal.Conflict.Errorf("more ranges are at risk than its plan named, so the change was not carried out: plan it again, and force it if you accept the new plan")

// mayLoseData reports whether a batch is forced, on a ring that promises to keep data.
func (s *State) mayLoseData(b *change.Batch) bool {
	return b.Force && !b.Empty() && s.rules().protectsData
}

// acceptedBy returns the spans whose data a forced batch may lose. One that was
// stored by the first version names none, and was accepted for any.
func acceptedBy(b *change.Batch) ring.Spans {
	if b.AcceptLoss == nil {
		return ring.Spans{ring.Everything}
	}
	return b.AcceptLoss
}

// checkAccepted refuses a forced batch that would risk more than it accepts.
func checkAccepted(b *change.Batch, atRisk ring.Spans) error {
	if b.Force && !acceptedBy(b).Covers(atRisk...) {
		return errMoreAtRisk
	}
	return nil
}

// checkAccepted refuses a forced proposal that would risk more than its changes accept.
func (p *proposal) checkAccepted() error {
	if !p.force {
		return nil
	}
	var accepted ring.Spans
	for i := range p.changes {
		accepted = accepted.Union(acceptedBy(&p.changes[i].Batch))
	}
	if !accepted.Covers(change.SpansOf(p.atRisk)...) {
		return errMoreAtRisk
	}
	return nil
}

// checkDigest refuses a batch whose AcceptDigest stands for other spans than are at
// risk. A digest cannot tell fewer from more, so any difference is refused.
func checkDigest(b *change.Batch, atRisk []change.Assignment) error {
	if b.AcceptDigest == "" || b.AcceptDigest == change.DigestOf(atRisk) {
		return nil
	}
	return refusal.Conflict.Errorf("the ranges at risk are not those that its plan named, so the change was not carried out: plan it again, and force it if you accept the new plan")
}

// acceptedLosses returns, for each node that open changes remove by force, the
// spans in which they may do without it.
func (s *State) acceptedLosses() map[string]ring.Spans {
	losses := map[string]ring.Spans{}
	for id, b := range s.openRemovals() {
		if !b.Force {
			continue
		}
		if earlier, ok := losses[id]; ok {
			losses[id] = earlier.Union(acceptedBy(b))
		} else {
			losses[id] = acceptedBy(b)
		}
	}
	return losses
}

// forcedAlready returns those of a batch's removals for which open changes have
// accepted all that the batch would risk now.
func (s *State) forcedAlready(b *change.Batch) map[string]bool {
	if !b.Force {
		return nil
	}
	ids := map[string]bool{}
	losses := s.acceptedLosses()
	discarded := s.discardedDisks(b)
	for _, id := range b.Removals() {
		accepted, forced := losses[id]
		ids[id] = forced && accepted.Covers(s.atRiskWithout(id, discarded)...)
	}
	return ids
}

// discardedDisks returns the nodes whose disks a batch does away with.
func (s *State) discardedDisks(b *change.Batch) map[string]bool {
	ids := setOf(b.Leave)
	for _, r := range b.Replace {
		if !r.Rebuilds() || s.wiped(r.Old) {
			ids[r.Old] = true
		}
	}
	return ids
}

// atRiskNow returns the spans that a forced batch risks by the ring's present
// owners. It does not count on a node that the batch removes, even if it is up:
// should it go down before its ranges are copied, force goes on without it.
func (s *State) atRiskNow(b *change.Batch) ring.Spans {
	if !s.mayLoseData(b) {
		return nil
	}
	if b.Resume && len(s.Ahead()) > 0 {
		return ring.Spans{ring.Everything} // nothing here says which ranges moved after the backup
	}
	var spans ring.Spans
	discarded := s.discardedDisks(b)
	for id := range discarded {
		spans = append(spans, s.atRiskWithout(id, discarded)...)
	}
	return spans.Union(nil)
}

// atRiskWithout returns the spans of one discarded node in which too few other
// owners are left to be sure of the data.
func (s *State) atRiskWithout(id string, discarded map[string]bool) (spans ring.Spans) {
	n, _ := s.Ring.Node(id)
	if !discarded[id] || n.Stateless || !s.rules().protectsData {
		return nil
	}
	// By cutover an old owner has handed everything over. Its absence is still a risk
	// if it may be cut off and go on answering reads with what it had.
	movesAreSafe := s.Ring.Phase() == ring.Cutover && s.rules().servingEndsWithLease
	for rg := range s.Index.Of(id) {
		if !slices.Contains(rg.Owners, id) || rg.Moving && movesAreSafe {
			continue
		}
		left := countFunc(rg.Owners, func(other string) bool {
			owner, _ := s.Ring.Node(other)
			return !discarded[other] && s.isServing(other) && lease.Holds(owner, rg)
		})
		if left < lease.FewestWithAllWrites(len(rg.Owners)) {
			spans = spans.Add(rg.Span)
		}
	}
	return spans
}

// atRisk returns the ranges that a batch risks, given the proposal that it is
// expected to start with. The running transition may end the other way than
// expected, so the present owners count too.
func (s *State) atRisk(b *change.Batch, p *proposal) []change.Assignment {
	atTheStart := change.SpansOf(p.atRisk).Union(p.from.atRiskNow(b))
	onlyNow := s.atRiskNow(b).Without(atTheStart)
	list := []change.Assignment{}
	list = append(list, ownersOf(p.from.Ring, atTheStart)...)
	list = append(list, ownersOf(s.Ring, onlyNow)...)
	slices.SortFunc(list, func(a, b change.Assignment) int { return cmp.Compare(a.First, b.First) })
	return list
}

// ownersOf cuts spans into a ring's ranges, each with its owners.
func ownersOf(r *ring.Ring, spans ring.Spans) (list []change.Assignment) {
	for _, span := range spans {
		for rg := range r.Within(span) {
			list = append(list, change.Assignment{Span: rg.Span, Owners: append([]string{}, rg.Owners...)})
		}
	}
	return list
}
