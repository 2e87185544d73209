package transition

import (
	"fmt"
	"slices"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
)

// Without force, no change lowers a shared ring's live copies below its replicas, and
// none removes the last node that keeps data. That is checked when a change is stored,
// against the ring as the open changes will leave it, and again when it starts.

// headcount is who would be there to hold copies.
type headcount struct {
	// live are the members that are up, and the nodes that join, since a
	// join starts only once its node is up.
	live int
	down []string
}

func (s *State) headcount(w *wanted) (count headcount) {
	for id := range w.nodes {
		n, member := s.Ring.Node(id)
		if !member || n.Up || s.isServing(id) {
			count.live++
		} else {
			count.down = append(count.down, id)
		}
	}
	slices.Sort(count.down)
	return count
}

// headcountBefore counts the members without those that some changes have added in earlier waves.
func (s *State) headcountBefore(changes []Change) headcount {
	w := wantedOf(s.Ring)
	for _, c := range changes {
		for _, id := range filter(c.Batch.Arrivals(), s.isNewcomer) {
			delete(w.nodes, id)
		}
	}
	return s.headcount(w)
}

// hasData reports whether a node is a member with a disk that has been filled.
func (s *State) hasData(id string) bool {
	n, member := s.Ring.Node(id)
	return member && !n.Stateless && n.State != ring.Joining
}

// hasLiveCopy reports whether a member is up with data that counts as a copy.
func (s *State) hasLiveCopy(id string) bool { return s.isServing(id) && s.hasData(id) }

// checkKeepsData refuses to leave a ring's data with no node that keeps any.
func (s *State) checkKeepsData(w *wanted, b *change.Batch) error {
	if b.Force || !s.rules().protectsData {
		return nil
	}
	for id := range w.nodes {
		if !s.isStateless(id) {
			return nil
		}
	}
	for _, id := range b.Removals() {
		if s.hasData(id) {
			return refusal.Conflict.Errorf("node %q is the last member that keeps data, and removing it loses all of it: join another node first, or use force", id)
		}
	}
	return nil
}

// isStateless goes by the ring for a member, and otherwise by the node's lease, if it has one.
func (s *State) isStateless(id string) bool {
	if n, member := s.Ring.Node(id); member {
		return n.Stateless
	}
	return s.Leases[id].Claim.Stateless
}

const adviceForRollback = "choose an epoch with more members that are up, or use force"

// checkCopies says why an unforced batch may not lead to the wanted members and
// settings. before is the headcount without it.
func (s *State) checkCopies(before headcount, w *wanted, b *change.Batch) error {
	if b.Force || !s.rules().writesNeedMajority {
		return nil
	}
	after := s.headcount(w)
	replicas := w.settings.Replicas
	removed := filter(b.Removals(), s.hasLiveCopy)
	// With nobody left there is nowhere to copy to, which other rules cover.
	tooFew := after.live > 0 && after.live < min(replicas, before.live)
	if tooFew && len(removed) > 0 {
		return refusal.Conflict.Errorf("without %s only %d of the %d copies that replicas asks for would be on nodes that are up: %s",
			change.Some(removed), after.live, replicas, waysToKeepCopies(after, replicas, b))
	}
	raisesReplicas := b.Replicas > s.Ring.Settings().Replicas
	if raisesReplicas && w.tooFewToWrite() {
		advice := "join more nodes first"
		if b.Rollback != 0 {
			advice = adviceForRollback
		}
		return refusal.Conflict.Errorf("with %d replicas a write needs %d nodes, and the ring would have %d: %s",
			replicas, lease.WriteQuorum(len(w.nodes), replicas), len(w.nodes), advice)
	}
	return s.checkLayoutCopies(b.Layout, replicas)
}

// tooFewToWrite reports whether there are members, but too few to acknowledge a write.
func (w *wanted) tooFewToWrite() bool {
	members := len(w.nodes)
	return rulesOf(w.settings).writesNeedMajority && members > 0 && members < lease.WriteQuorum(members, w.settings.Replicas)
}

func waysToKeepCopies(after headcount, replicas int, b *change.Batch) string {
	missing := replicas - after.live
	more := "another node"
	if missing > 1 {
		more = fmt.Sprintf("%d more nodes", missing)
	}
	switch {
	case b.Rollback != 0:
		return adviceForRollback
	case len(after.down) >= missing:
		return fmt.Sprintf("bring %s back, join %s first, or use force", change.Some(after.down), more)
	case len(after.down) > 0:
		return fmt.Sprintf("join %s first, or use force", more)
	default:
		return fmt.Sprintf("join %s first, lower replicas to %d, or use force", more, after.live)
	}
}

// checkLayoutCopies is the same rule for explicit owners, range by range.
func (s *State) checkLayoutCopies(layout []change.Assignment, replicas int) error {
	upOrJoining := func(id string) bool { return s.holdsLease(id) || !s.isMember(id) }
	for i, assignment := range layout {
		after := countFunc(assignment.Owners, upOrJoining)
		for rg := range s.Ring.Within(assignment.Span) {
			before := countFunc(rg.Owners, s.hasLiveCopy)
			if after < min(replicas, before) {
				return refusal.Conflict.Errorf("layout[%d] would leave only %d of the %d copies that replicas asks for on nodes that are up: give it more owners that are up, or use force", i, after, replicas)
			}
		}
	}
	return nil
}

// awaitCopies is checkCopies for changes that are about to start. One that fails it
// waits if what it counted on may still come, and otherwise ends with the error.
func (s *State) awaitCopies(changes []Change) ([]change.Wait, error) {
	toCheck := filter(changes, mayLowerCopies)
	if len(toCheck) == 0 {
		return nil, nil
	}
	w := wantedOf(s.Ring)
	before := s.headcountBefore(changes)
	for _, c := range changes {
		if err := w.apply(&c.Batch); err != nil {
			return nil, err
		}
	}
	for _, c := range toCheck {
		err := s.checkCopies(before, w, &c.Batch)
		if err == nil {
			continue
		}
		earlier := s.earlierChangeThatMayHelp(c.ID)
		switch {
		case earlier != 0:
			return []change.Wait{{Why: fmt.Sprintf("change %d comes first, since %v", earlier, err), Behind: earlier}}, nil
		case s.enoughOnceAllAreUp(w):
			return []change.Wait{{Why: err.Error()}}, nil
		default:
			return nil, err
		}
	}
	return nil, nil
}

func mayLowerCopies(c Change) bool {
	// Taking a change back leaves no fewer than there were before it.
	return !c.reverses && (len(c.Batch.Leave)+len(c.Batch.Layout) > 0 || c.Batch.Replicas != 0)
}

// earlierChangeThatMayHelp returns the oldest pending change before the given one that
// adds a node or sets replicas, or zero.
func (s *State) earlierChangeThatMayHelp(id uint64) uint64 {
	for c := range s.pending() {
		mayHelp := len(c.Batch.Join) > 0 || c.Batch.Replicas != 0
		if c.ID < id && mayHelp {
			return c.ID
		}
	}
	return 0
}

func (s *State) enoughOnceAllAreUp(w *wanted) bool {
	return len(s.headcount(w).down) > 0 && len(w.nodes) >= w.settings.Replicas
}
