package transition

import (
	"fmt"
	"slices"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
)

// Without force, no change lowers a shared ring's live copies below its
// replicas. That is checked when a change is stored, against the ring as the
// open changes will leave it, and again when it starts.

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
		if !member || n.Up || s.live(id) {
			count.live++
		} else {
			count.down = append(count.down, id)
		}
	}
	slices.Sort(count.down)
	return count
}

// keepsData reports whether a member is up with data that counts as a copy.
func (s *State) keepsData(id string) bool {
	n, _ := s.Ring.Node(id)
	return s.live(id) && !n.Stateless && n.State != ring.Joining
}

// checkCopies says why an unforced batch may not lead to the wanted members and
// settings. before is the headcount without it.
func (s *State) checkCopies(before headcount, w *wanted, b *change.Batch) error {
	if b.Force || w.settings.Handoff != ring.Shared {
		return nil
	}
	after, replicas := s.headcount(w), w.settings.Replicas
	removed := slices.DeleteFunc(b.Removals(), func(id string) bool { return !s.keepsData(id) })
	// With nobody left there is nowhere to copy to, which other rules cover.
	tooFew := 0 < after.live && after.live < min(replicas, before.live)
	if tooFew && len(removed) > 0 {
		return refusal.Conflict.Errorf("without %s only %d of the %d copies that replicas asks for would be on nodes that are up: %s",
			change.Some(removed), after.live, replicas, waysToKeepCopies(after, replicas-after.live, b))
	}
	raises := b.Replicas > s.Ring.Settings().Replicas
	if raises && w.tooFewToWrite() {
		advice := "join more nodes first"
		if b.Rollback != 0 {
			advice = anotherEpoch
		}
		return refusal.Conflict.Errorf("with %d replicas a write needs %d nodes, and the ring would have %d: %s",
			replicas, lease.WriteQuorum(len(w.nodes), replicas), len(w.nodes), advice)
	}
	return s.checkLayoutCopies(b.Layout, replicas)
}

// tooFewToWrite reports whether there are members, but too few to acknowledge a write.
func (w *wanted) tooFewToWrite() bool {
	members := len(w.nodes)
	return w.settings.Handoff == ring.Shared && members > 0 && members < lease.WriteQuorum(members, w.settings.Replicas)
}

const anotherEpoch = "choose an epoch with more members that are up, or use force"

func waysToKeepCopies(after headcount, missing int, b *change.Batch) string {
	more := "another node"
	if missing > 1 {
		more = fmt.Sprintf("%d more nodes", missing)
	}
	switch {
	case b.Rollback != 0:
		return anotherEpoch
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
	for i, a := range layout {
		after := countFunc(a.Owners, func(id string) bool {
			_, leased := s.Leases[id]
			_, member := s.Ring.Node(id)
			return leased || !member
		})
		for rg := range s.Ring.Within(a.Span) {
			if after < min(replicas, countFunc(rg.Owners, s.keepsData)) {
				return refusal.Conflict.Errorf("layout[%d] would leave only %d of the %d copies that replicas asks for on nodes that are up: give it more owners that are up, or use force", i, after, replicas)
			}
		}
	}
	return nil
}

func countFunc(ids []string, counts func(string) bool) (count int) {
	for _, id := range ids {
		if counts(id) {
			count++
		}
	}
	return count
}

// awaitCopies is the check at the start. A change that fails it waits if what it
// counted on may still come, and otherwise ends with the error.
func (s *State) awaitCopies(changes []Change) ([]change.Wait, error) {
	if !slices.ContainsFunc(changes, mayLowerCopies) {
		return nil, nil
	}
	w := wantedOf(s.Ring)
	before := s.headcount(w)
	for _, c := range changes {
		if err := w.apply(&c.Batch); err != nil {
			return nil, err
		}
	}
	for _, c := range slices.DeleteFunc(slices.Clone(changes), func(c Change) bool { return !mayLowerCopies(c) }) {
		err := s.checkCopies(before, w, &c.Batch)
		if err == nil {
			continue
		}
		earlier := s.countedOn(c.ID)
		switch {
		case earlier != 0:
			return []change.Wait{{Why: fmt.Sprintf("change %d comes first, since %v", earlier, err)}}, nil
		case s.enoughOnceUp(w):
			return []change.Wait{{Why: err.Error()}}, nil
		default:
			return nil, err
		}
	}
	return nil, nil
}

func mayLowerCopies(c Change) bool {
	return len(c.Batch.Leave)+len(c.Batch.Layout) > 0 || c.Batch.Replicas != 0
}

// countedOn returns the oldest change before the given one that adds a node or
// sets replicas, or zero.
func (s *State) countedOn(id uint64) uint64 {
	for c := range s.pending() {
		if c.ID < id && (len(c.Batch.Join) > 0 || c.Batch.Replicas != 0) {
			return c.ID
		}
	}
	return 0
}

func (s *State) enoughOnceUp(w *wanted) bool {
	return len(s.headcount(w).down) > 0 && len(w.nodes) >= w.settings.Replicas
}
