package transition

import (
	"cmp"
	"reflect"
	"slices"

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
}

// Admit checks a request against the ring as its open changes will leave it.
// A rollback must first be spelled out by Rollback.
func (s *State) Admit(b change.Batch) (Admission, error) {
	r, err := s.review(b, reviewOptions{exactness: b.IfEpoch != 0})
	if err = cmp.Or(err, r.refusal(&b)); err != nil {
		return Admission{}, err
	}
	if s.mayLoseData(&r.Batch) && r.Batch.AcceptLoss == nil {
		var plan change.Plan
		if err := s.foresee(&plan, Change{Batch: r.Batch}); err != nil {
			return Admission{}, err
		}
		if err := checkDigest(&b, plan.AtRisk); err != nil {
			return Admission{}, err
		}
		r.Batch.AcceptLoss = change.SpansOf(plan.AtRisk)
	}
	r.Batch.AcceptDigest = "" // the spans themselves are stored
	return r.Admission, nil
}

// review is what Admit and Plan both make of a batch, so that they agree.
type review struct {
	Admission
	// objection is why the batch is refused, although it could be carried out.
	objection error
	// inexact is why it cannot have if_epoch.
	inexact error
}

func (r *review) refusal(b *change.Batch) error {
	if b.IfEpoch != 0 && r.inexact != nil {
		return r.inexact
	}
	return r.objection
}

type reviewOptions struct {
	// exactness asks for inexact. It surveys every open change, which a fleet that
	// starts together should not pay for with each join.
	exactness bool
}

func (s *State) review(b change.Batch, options reviewOptions) (review, error) {
	if err := s.checkEpoch(&b); err != nil {
		return review{}, err
	}
	if b.AcceptLoss != nil {
		b.AcceptLoss = append(ring.Spans{}, ring.Spans(b.AcceptLoss).Union(nil)...)
	}
	w := s.eventual()
	// A node that a change waits to remove can still be reached, and rebuilt:
	// that change may be waiting for just this.
	if s.instant(&b) || s.onlyRebuilds(&b) {
		w.nodes = s.reachable()
	}
	rest, err := s.remaining(w, b)
	if err != nil {
		return review{}, err
	}
	var r review
	if options.exactness {
		r.inexact = s.checkAtRest()
	}
	if rest.Empty() {
		r.Admission = Admission{Batch: rest, UnderWay: s.doing(&b)}
		return r, nil
	}
	s.keepUnfinished(&rest, &b)
	before := s.headcount(w)
	if err := s.vet(w, &rest); err != nil {
		return review{}, err
	}
	r.Batch = rest
	if options.exactness && r.inexact == nil {
		r.inexact = s.checkUnaffected(&b, &rest)
	}
	r.objection = cmp.Or(
		checkAccepted(&rest, s.exposed(&rest)), s.checkResume(&rest), s.checkAbandons(w, &rest), s.checkCopies(before, w, &rest))
	return r, nil
}

// onlyRebuilds reports whether a batch names one node, to rebuild its lost disk.
func (s *State) onlyRebuilds(b *change.Batch) bool {
	ids := b.Nodes()
	return len(ids) == 1 && b.Rebuilds(ids[0]) && s.wiped(ids[0])
}

func (s *State) checkAtRest() error {
	if s.Active != nil || len(s.survey().ready) > 0 {
		return refusal.Conflict.Errorf("other changes are about to take the ring past epoch %d: plan again once they have ended", s.Ring.Epoch())
	}
	return nil
}

// checkUnaffected says whether changes that wait have altered what is left of a batch.
func (s *State) checkUnaffected(asked, rest *change.Batch) error {
	if len(s.Open) == 0 {
		return nil
	}
	alone, _ := s.remaining(wantedOf(s.Ring), *asked)
	if !reflect.DeepEqual(alone, *rest) {
		return refusal.Conflict.Errorf("change %d concerns the same node or setting, so the plan would not hold: wait for it or abort it, then plan again", s.doing(asked))
	}
	return nil
}

// keepUnfinished puts back the joins and leaves that other changes have yet to
// carry out, so that a batch is not done before all that it asked for is so.
func (s *State) keepUnfinished(rest, asked *change.Batch) {
	kept := setOf(rest.Nodes())
	for _, m := range asked.Join {
		if n, member := s.Ring.Node(m.ID); !kept[m.ID] && (!member || n.State == ring.Joining) {
			rest.Join = append(rest.Join, m)
		}
	}
	for _, id := range asked.Leave {
		if _, member := s.Ring.Node(id); member && !kept[id] {
			rest.Leave = append(rest.Leave, id)
		}
	}
}

// vet applies a batch to w and checks the result.
func (s *State) vet(w *wanted, b *change.Batch) error {
	if err := w.checkNewAddresses(b); err != nil {
		return err
	}
	if err := w.apply(b); err != nil || s.instant(b) {
		return err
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

// remaining strips a batch of what is already so in w, which makes repeating a
// request harmless.
func (s *State) remaining(w *wanted, b change.Batch) (change.Batch, error) {
	for _, m := range b.Members() {
		if m.Up != nil && w.settings.Leased() {
			return b, refusal.Invalid.Errorf("node %q: up can be set only on a timed ring; here the node's lease decides it", m.ID)
		}
	}
	rest := b
	rest.Join, rest.Update, rest.Leave, rest.Replace = nil, nil, nil, nil
	keep := func(m change.Member, absent *[]change.Member) {
		if n, ok := w.nodes[m.ID]; !ok {
			*absent = append(*absent, m)
		} else if fields, differs := change.Between(n, m.Onto(n)); differs {
			rest.Update = append(rest.Update, change.Member{ID: m.ID, Fields: fields})
		}
	}
	for _, m := range b.Join {
		keep(m, &rest.Join)
	}
	for _, m := range b.Update {
		keep(m, &rest.Update)
	}
	// Force is news even for a node that is on its way out already.
	forced, rebuilding := s.forcedOut(&b), s.removing((*change.Batch).Rebuilds)
	for _, id := range b.Leave {
		_, eventually := w.nodes[id]
		if _, now := s.Ring.Node(id); eventually || now && b.Force && !forced[id] {
			rest.Leave = append(rest.Leave, id)
		}
	}
	for _, r := range b.Replace {
		_, oldStays := w.nodes[r.Old]
		_, newComes := w.nodes[r.New.ID]
		_, oldNow := s.Ring.Node(r.Old)
		switch {
		case r.Rebuilds() && oldStays && !s.wiped(r.Old):
			keep(r.New, &rest.Update)
		case r.Rebuilds() && w.foresees && oldStays && rebuilding[r.Old] && (forced[r.Old] || !b.Force):
			keep(r.New, &rest.Update)
		case !oldStays && newComes && oldNow && b.Force && !forced[r.Old]:
			if id := s.doing(&b); id != 0 && s.Abortable(id) {
				lacks := "without force"
				if s.open(id).Batch.Force {
					lacks = "but accepts less loss than is at risk now"
				}
				return b, refusal.Conflict.Errorf("change %d replaces %q already, %s: abort it first", id, r.Old, lacks)
			}
			rest.Leave = append(rest.Leave, r.Old) // releases the barrier of cutover
		case !oldStays && newComes:
			keep(r.New, &rest.Update)
		default:
			rest.Replace = append(rest.Replace, r)
		}
	}
	if b.Replicas == w.settings.Replicas {
		rest.Replicas = 0
	}
	if b.Settings != nil && b.Settings.Onto(w.settings) == w.settings {
		rest.Settings = nil
	}
	rest.Resume = b.Resume && s.Ring.Held() != 0
	return rest, nil
}

// doing returns the newest open change that has to do with a batch, or zero.
func (s *State) doing(b *change.Batch) uint64 {
	ids := setOf(b.Nodes())
	for _, c := range slices.Backward(s.Open) {
		if !s.doomed(&c) && (b.Replicas != 0 && c.Batch.Replicas != 0 || b.Settings != nil && c.Batch.Settings != nil ||
			slices.ContainsFunc(c.Batch.Nodes(), func(id string) bool { return ids[id] })) {
			return c.ID
		}
	}
	return 0
}

// removing returns those of the nodes that open changes remove for which pick holds.
func (s *State) removing(pick func(b *change.Batch, id string) bool) map[string]bool {
	ids := map[string]bool{}
	for i := range s.Open {
		c := &s.Open[i]
		for _, id := range c.Batch.Removals() {
			if !s.doomed(c) && pick(&c.Batch, id) {
				ids[id] = true
			}
		}
	}
	return ids
}
