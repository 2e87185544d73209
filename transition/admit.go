package transition

import (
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
	if err := s.checkEpoch(&b); err != nil {
		return Admission{}, err
	}
	w := s.eventual()
	rest, err := s.remaining(w, b)
	if err != nil {
		return Admission{}, err
	}
	if rest.Empty() {
		return Admission{Batch: rest, UnderWay: s.doing(&b)}, nil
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

// vet applies a batch to w and checks the result.
func (s *State) vet(w *wanted, b *change.Batch) error {
	if err := w.apply(b); err != nil {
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
	forced := s.forcedOut()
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
		case !oldStays && newComes && oldNow && b.Force && !forced[r.Old]:
			return b, refusal.Conflict.Errorf("change %d replaces %q already, without force: abort it first", s.doing(&b), r.Old)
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
		if c.Abort == "" && (b.Replicas != 0 && c.Batch.Replicas != 0 || b.Settings != nil && c.Batch.Settings != nil ||
			slices.ContainsFunc(c.Batch.Nodes(), func(id string) bool { return ids[id] })) {
			return c.ID
		}
	}
	return 0
}

// forcedOut returns the nodes whose data an open change has been told to do without.
func (s *State) forcedOut() map[string]bool {
	ids := map[string]bool{}
	for _, c := range s.Open {
		if c.Batch.Force && c.Abort == "" {
			for _, id := range c.Batch.Removals() {
				ids[id] = true
			}
		}
	}
	return ids
}

// Rollback spells out the batch that returns to the members and owners of a
// past epoch. A node that is still a member keeps its present address, since
// that is where it answers now.
func (s *State) Rollback(b change.Batch, past *ring.Ring) (change.Batch, error) {
	if past.Phase() != ring.Stable {
		return b, refusal.Invalid.Errorf("epoch %d is the %s phase of a transition: choose a stable epoch", past.Epoch(), past.Phase())
	}
	if len(s.Open) > 0 {
		return b, refusal.Conflict.Errorf("change %d has not ended: wait for it, or abort it, before rolling back", s.Open[0].ID)
	}
	then := past.Nodes()
	slices.SortFunc(then, func(a, b ring.Node) int { return int(a.Order) - int(b.Order) })
	for _, n := range then {
		fields, _ := change.Between(ring.Node{Up: n.Up}, n)
		if now, ok := s.Ring.Node(n.ID); ok {
			n.Addr = now.Addr
			fields, _ = change.Between(now, n)
		}
		if fields.Up = nil; past.Settings().Placement == ring.Nginx {
			fields.Up = &n.Up // part of that program's mapping
		}
		b.Join = append(b.Join, change.Member{ID: n.ID, Fields: fields})
	}
	for _, n := range s.Ring.Nodes() {
		if _, was := past.Node(n.ID); !was {
			b.Leave = append(b.Leave, n.ID)
		}
	}
	b.Replicas = past.Settings().Replicas
	if past.Settings().Placement == ring.Balanced && len(then) > 0 {
		// The other placements follow from the members alone.
		for rg := range past.All() {
			b.Layout = append(b.Layout, change.Assignment{Span: rg.Span, Owners: rg.Owners})
		}
	}
	return b, nil
}
