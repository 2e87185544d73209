package transition

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// MaxOpen is how many changes of one ring may be pending or running.
const MaxOpen = 2000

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
	if b.IfEpoch != 0 && len(s.Open) > 0 && b.IfEpoch == s.Ring.Epoch() && (s.Active != nil || len(s.survey().ready) > 0) {
		return Admission{}, refusal.Conflict.Errorf("other changes are about to take the ring past epoch %d: plan again once they have ended", b.IfEpoch)
	}
	if err := cmp.Or(s.checkEpoch(&b), s.checkResume(&b)); err != nil {
		return Admission{}, err
	}
	w := s.eventual()
	// A node that a change waits to remove can still be reached, and rebuilt:
	// that change may be waiting for just this.
	if s.instant(&b) || len(b.Nodes()) == 1 && b.Rebuilds(b.Nodes()[0]) && s.wiped(b.Nodes()[0]) {
		w.nodes = s.reachable()
	}
	rest, err := s.remaining(w, b)
	if err != nil {
		return Admission{}, err
	}
	if rest.Empty() {
		return Admission{Batch: rest, UnderWay: s.doing(&b)}, nil
	}
	s.keepUnfinished(&rest, &b)
	if b.IfEpoch != 0 {
		// The plan knew nothing of the changes that are waiting.
		if planned, _ := s.remaining(wantedOf(s.Ring), b); !reflect.DeepEqual(planned, rest) {
			return Admission{}, refusal.Conflict.Errorf("change %d concerns the same node or setting, so the plan would not hold: wait for it or abort it, then plan again", s.doing(&b))
		}
	}
	if err := s.vet(w, &rest); err != nil {
		return Admission{}, err
	}
	if err := s.checkAbandons(w, &rest); err != nil {
		return Admission{}, err
	}
	if len(s.Open) >= MaxOpen {
		return Admission{}, refusal.Limit.Errorf("the ring has %d open changes, which is the limit: wait for some to end, or abort them", len(s.Open))
	}
	return Admission{Batch: rest}, nil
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
	if err := w.check(); err != nil {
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
	forced, rebuilding := s.forcedOut(), s.removing((*change.Batch).Rebuilds)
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
			if id := s.doing(&b); s.Abortable(id) {
				return b, refusal.Conflict.Errorf("change %d replaces %q already, without force: abort it first", id, r.Old)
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

// forcedOut returns the nodes whose data an open change has been told to do without.
func (s *State) forcedOut() map[string]bool {
	return s.removing(func(b *change.Batch, _ string) bool { return b.Force })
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
