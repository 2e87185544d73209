package transition

import (
	"iter"
	"slices"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// remaining strips a batch of what is already so in w, which makes repeating a
// request harmless.
func (s *State) remaining(w *wanted, asked change.Batch) (change.Batch, error) {
	for _, m := range asked.Members() {
		if m.Up != nil && s.rules().nodesHoldLeases {
			return asked, refusal.Invalid.Errorf("node %q: up can be set only on a timed ring; here the node's lease decides it", m.ID)
		}
	}
	r := remainder{s: s, w: w, asked: &asked, rest: asked, forcedAlready: s.forcedAlready(&asked), beingRebuilt: s.openRebuilds()}
	r.markedByCheck = setOf(s.markedByCheckAfter(s.unusualChanges()))
	r.rest.Join, r.rest.Update, r.rest.Leave, r.rest.Replace = nil, nil, nil, nil
	for _, m := range asked.Join {
		m = s.asItWas(w, m)
		if w.has(m.ID) {
			r.addUpdate(m)
		} else {
			r.rest.Join = append(r.rest.Join, m)
		}
	}
	for _, m := range asked.Update {
		r.addUpdate(m)
	}
	removers, overtakers := s.removers(), s.overtakers(&asked)
	for _, id := range asked.Leave {
		// A change that is being taken back ends as aborted, so it cannot stand for this one.
		goesOnlyByAbort := s.isNewcomer(id) && !removers.remove(id)
		wouldStay := w.has(id) || goesOnlyByAbort
		hastensRemoval := r.addsForce(id) || overtakers[id]
		if wouldStay || hastensRemoval || s.keepsOut(&asked, id, removers) {
			r.rest.Leave = append(r.rest.Leave, id)
		}
	}
	for _, replacement := range asked.Replace {
		if err := r.addReplacement(replacement); err != nil {
			return asked, err
		}
	}
	if asked.Replicas == w.settings.Replicas {
		r.rest.Replicas = 0
	}
	if asked.Settings != nil && asked.Settings.Onto(w.settings) == w.settings && !s.altersPace(&asked) {
		r.rest.Settings = nil
	}
	r.rest.Resume = asked.Resume && s.Ring.Held() != 0
	cordoning, err := s.remainingCordoning(w, asked.Cordoning)
	r.rest.Cordoning = cordoning
	return r.rest, err
}

// remainder collects the parts of a request that are not already so in w.
type remainder struct {
	s     *State
	w     *wanted
	asked *change.Batch
	rest  change.Batch
	// These are the nodes for which open changes do what the request asks.
	forcedAlready, beingRebuilt map[string]bool
	markedByCheck               map[string]bool
}

// addUpdate keeps the fields in which a node differs from what is asked.
func (r *remainder) addUpdate(m change.Member) {
	n, known := r.w.nodes[m.ID]
	if !known {
		r.rest.Update = append(r.rest.Update, m) // applying it will say what is wrong
		return
	}
	fields, differs := change.Between(n, m.Onto(n))
	// To mark a node down that a health check has marked is news: it keeps the node down.
	if marksDown(m) && !r.asked.Check && r.markedByCheck[m.ID] {
		fields.Up = m.Up
		differs = true
	}
	if differs {
		r.rest.Update = append(r.rest.Update, change.Member{ID: m.ID, Fields: fields})
	}
}

// addsForce reports whether the request accepts a loss on a member that no open change
// accepts. That is new even for a node that is on its way out already.
func (r *remainder) addsForce(id string) bool {
	return r.asked.Force && r.s.isMember(id) && !r.forcedAlready[id]
}

func (r *remainder) addReplacement(replacement change.Replacement) error {
	old := replacement.Old
	replacedAlready := !r.w.has(old) && r.w.has(replacement.New.ID)
	switch {
	case replacement.Rebuilds() && r.needsNoRebuild(old):
		r.addUpdate(replacement.New)
	case replacedAlready && r.addsForce(old):
		if err := r.checkPastAborting(old); err != nil {
			return err
		}
		r.rest.Leave = append(r.rest.Leave, old) // lets cutover end without the old node
	case replacedAlready:
		r.addUpdate(replacement.New)
	default:
		r.rest.Replace = append(r.rest.Replace, replacement)
	}
	return nil
}

// needsNoRebuild reports whether a member has its own disk, or an open change
// rebuilds it with all the force that the request has.
func (r *remainder) needsNoRebuild(id string) bool {
	if !r.w.has(id) {
		return false
	}
	if !r.s.wiped(id) {
		return true
	}
	return r.w.includesOpenChanges && r.beingRebuilt[id] && !r.addsForce(id)
}

// checkPastAborting refuses to add force to a replacement that can still be aborted.
// A forced leave would go first, and give the old node's ranges to others than its heir.
func (r *remainder) checkPastAborting(old string) error {
	id := r.s.newestRelatedChange(r.asked)
	if id == 0 || !r.s.Abortable(id) {
		return nil
	}
	lacks := "without force"
	if r.s.openChange(id).Batch.Force {
		lacks = "but accepts less loss than is at risk now"
	}
	return refusal.Conflict.Errorf("change %d replaces %q already, %s: abort it first", id, old, lacks)
}

// keepUnfinished puts back the joins and leaves that other changes have yet to
// carry out, so that a batch is not done before all that it asked for is so.
func (s *State) keepUnfinished(rest, asked *change.Batch) {
	kept := setOf(rest.Nodes())
	for _, m := range asked.Join {
		n, member := s.Ring.Node(m.ID)
		joined := member && n.State != ring.Joining && !s.isNewcomer(m.ID)
		if !joined && !kept[m.ID] {
			rest.Join = append(rest.Join, m)
		}
	}
	for _, id := range asked.Leave {
		if s.isMember(id) && !kept[id] {
			rest.Leave = append(rest.Leave, id)
		}
	}
}

// newestRelatedChange returns the newest open change that concerns the same node or
// setting as a batch, or zero.
func (s *State) newestRelatedChange(b *change.Batch) uint64 {
	named := setOf(b.Nodes())
	for _, c := range slices.Backward(s.changesRelatedTo(b)) {
		if s.beingAborted(&c) {
			continue
		}
		bothSetReplicas := b.Replicas != 0 && c.Batch.Replicas != 0
		bothChangeSettings := b.SetsEpochSettings() && c.Batch.SetsEpochSettings()
		bothSetPace := b.SetsPace() && s.hasPaceToSet(&c)
		if bothSetReplicas || bothChangeSettings || bothSetPace || anyIn(c.Batch.Nodes(), named) {
			return c.ID
		}
	}
	return 0
}

// openRemovals yields each node whose disk an open change takes out of the ring,
// with that change's batch. It passes over changes that are being aborted.
func (s *State) openRemovals() iter.Seq2[string, *change.Batch] {
	return func(yield func(string, *change.Batch) bool) {
		open := s.unusualChanges()
		if slices.ContainsFunc(s.Begun, func(b Begun) bool { return b.TakingBack != nil }) {
			open = s.Open // a join that is taken back removes its node
		}
		for i := range open {
			c := s.restOf(&open[i])
			if s.beingAborted(c) {
				continue
			}
			for _, id := range c.Batch.Removals() {
				if !yield(id, &c.Batch) {
					return
				}
			}
		}
	}
}

// openRebuilds returns the nodes that open changes rebuild.
func (s *State) openRebuilds() map[string]bool {
	ids := map[string]bool{}
	for id, b := range s.openRemovals() {
		if b.Rebuilds(id) {
			ids[id] = true
		}
	}
	return ids
}
