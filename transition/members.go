package transition

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/placement"
)

// wanted is a ring's members and settings as some changes would leave them.
type wanted struct {
	nodes    map[string]ring.Node
	settings ring.Settings
	heirs    map[string]string
	order    uint64
	// foresees says that the open changes are counted in.
	foresees bool
	// inherited is the size that the ring has already. One that was stored above
	// the limit may stay so, or it could not even lose a dead node.
	inherited int64
	// dropped counts the tokens that the changes take away. Their ranges remain
	// beside the new ones until the transition ends.
	dropped int64
}

func wantedOf(r *ring.Ring) *wanted {
	w := &wanted{nodes: make(map[string]ring.Node, r.NumNodes()), settings: r.Settings(), heirs: map[string]string{}}
	for _, n := range r.Nodes() {
		w.nodes[n.ID], w.order = n, max(w.order, n.Order)
	}
	w.inherited = w.size()
	return w
}

// completed returns what the running transition, if any, will leave. Weights,
// zones, tokens and settings take effect only then, so an abort need not undo them.
func (s *State) completed() *wanted {
	w := wantedOf(s.Ring)
	for id, n := range w.nodes {
		if n.State == ring.Leaving {
			delete(w.nodes, id)
			continue
		}
		n.State, n.Waived = ring.Active, false
		w.nodes[id] = n
	}
	for _, c := range s.running() {
		for _, m := range c.Batch.Members() {
			if n, ok := w.nodes[m.ID]; ok {
				m.Addr, m.Up = "", nil // these took effect at once, and may have changed since
				w.nodes[m.ID] = m.Onto(n)
			}
		}
		w.settings = tuned(w.settings, &c.Batch)
	}
	return w
}

// reverted returns what an abort of the running transition would leave.
func (s *State) reverted() *wanted {
	var arrivals []string
	for _, c := range s.running() {
		arrivals = append(arrivals, c.Batch.Arrivals()...)
	}
	return s.revertedWithout(setOf(arrivals))
}

// revertedWithout returns what an abort would leave, given the nodes that the
// transition added.
func (s *State) revertedWithout(arrived map[string]bool) *wanted {
	w := wantedOf(s.Ring)
	for id, n := range w.nodes {
		if n.State == ring.Joining {
			if arrived[id] {
				delete(w.nodes, id)
				continue
			}
			// It was being rebuilt. The new disk is incomplete, and the old one
			// lacks writes that the new one acknowledged: neither may serve.
			n.Storage, n.Stateless, n.Up = "", false, false
		}
		n.State, n.Waived = ring.Active, false
		w.nodes[id] = n
	}
	return w
}

// eventual returns what the open changes will leave, if no more are aborted.
func (s *State) eventual() *wanted {
	base, aborting := s.completed, slices.ContainsFunc(s.running(), func(c Change) bool { return s.doomed(&c) })
	if aborting {
		base = s.reverted
	}
	w := base()
	w.foresees = true
	for i := range s.Open {
		if c := &s.Open[i]; (aborting || !s.Runs(c.ID)) && !s.doomed(c) {
			_ = w.apply(&c.Batch) // one that does not apply will fail, and change nothing
			s.correct(w.nodes, c.ID)
		}
	}
	w.dropped = 0
	w.inherited = w.size()
	return w
}

// reachable returns the present members as the pending changes describe them.
// One that is on its way out must still be reached until it has gone.
func (s *State) reachable() map[string]ring.Node {
	nodes := wantedOf(s.Ring).nodes
	for c := range s.pending() {
		for _, m := range c.Batch.Members() {
			if n, member := nodes[m.ID]; member && !s.doomed(c) {
				nodes[m.ID] = m.Onto(n)
			}
		}
		s.correct(nodes, c.ID)
	}
	return nodes
}

// doomed reports whether a change was asked to abort, and in time.
func (s *State) doomed(c *Change) bool { return c.Abort != "" && s.Abortable(c.ID) }

func tuned(settings ring.Settings, b *change.Batch) ring.Settings {
	if b.Settings != nil {
		settings = b.Settings.Onto(settings)
	}
	settings.Replicas = cmp.Or(b.Replicas, settings.Replicas)
	return settings
}

// apply carries out a batch, or changes nothing and says why it cannot.
func (w *wanted) apply(b *change.Batch) error {
	settings := tuned(w.settings, b)
	if err := settings.Validate(); err != nil {
		return refusal.Invalid.Wrap(err)
	}
	put, err := w.described(b)
	if err != nil {
		return err
	}
	w.dropped += w.droppedBy(b)
	w.settings = settings
	for _, id := range b.Removals() {
		delete(w.nodes, id)
	}
	for _, r := range b.Replace {
		if !r.Rebuilds() {
			w.heirs[r.Old] = r.New.ID
		}
	}
	for _, n := range put {
		w.nodes[n.ID], w.order = n, max(w.order, n.Order)
	}
	return nil
}

// described returns the nodes that a batch adds or alters.
func (w *wanted) described(b *change.Batch) (put []ring.Node, err error) {
	fresh := func(id string) ring.Node {
		if n, ok := w.nodes[id]; ok {
			return n
		}
		return ring.Node{ID: id, Weight: 1, State: ring.Active, Up: true, Order: w.order + uint64(len(put)) + 1}
	}
	for _, m := range b.Join {
		put = append(put, m.Onto(fresh(m.ID)))
	}
	for _, m := range b.Update {
		n, ok := w.nodes[m.ID]
		if !ok {
			return nil, refusal.Conflict.Errorf("node %q is not a member, so it cannot be updated: join it instead", m.ID)
		}
		put = append(put, m.Onto(n))
	}
	for _, r := range b.Replace {
		old, ok := w.nodes[r.Old]
		if !ok {
			return nil, refusal.Conflict.Errorf("node %q is not a member, so it cannot be replaced: join %q instead", r.Old, r.New.ID)
		}
		if _, taken := w.nodes[r.New.ID]; taken && !r.Rebuilds() {
			return nil, refusal.Conflict.Errorf("node %q is a member already, so it cannot replace %q: remove %[2]q instead", r.New.ID, r.Old)
		}
		heir := fresh(r.New.ID)
		heir.Weight, heir.Zone, heir.Tokens = old.Weight, old.Zone, old.Tokens
		// Only tokens decide there, so taking over ranges means taking over tokens.
		sameWeight := r.New.Weight == nil || *r.New.Weight == old.Weight
		if w.settings.Placement == ring.Tokens && !r.Rebuilds() && sameWeight && placement.Check(w.settings, []ring.Node{old}) == nil {
			heir.Tokens = slices.Sorted(slices.Values(placement.Tokens(w.settings, old)))
		}
		put = append(put, r.New.Onto(heir))
	}
	for i := range put {
		if err := put[i].Validate(); err != nil {
			return nil, refusal.Invalid.Wrap(err)
		}
	}
	return put, nil
}

func (w *wanted) sorted() []ring.Node {
	nodes := make([]ring.Node, 0, len(w.nodes))
	for _, id := range slices.Sorted(maps.Keys(w.nodes)) {
		nodes = append(nodes, w.nodes[id])
	}
	return nodes
}

// check says why no ring could have these members.
func (w *wanted) check() error {
	if len(w.nodes) > ring.MaxNodes {
		return refusal.Invalid.Errorf("the ring would have %d nodes; the limit is %d", len(w.nodes), ring.MaxNodes)
	}
	return cmp.Or(refusal.Invalid.Wrap(placement.Check(w.settings, w.sorted())), w.checkGrowth())
}

// checkAbandons refuses to leave a ring's data with no node that keeps any.
func (s *State) checkAbandons(w *wanted, b *change.Batch) error {
	if b.Force || !w.settings.Leased() {
		return nil
	}
	for id := range w.nodes {
		if member, ok := s.Ring.Node(id); ok && !member.Stateless || !ok && !s.Leases[id].Claim.Stateless {
			return nil
		}
	}
	for _, id := range b.Removals() {
		if member, ok := s.Ring.Node(id); ok && !member.Stateless && member.State != ring.Joining {
			return refusal.Conflict.Errorf("node %q is the last member that keeps data, and removing it loses all of it: join another node first, or use force", id)
		}
	}
	return nil
}
