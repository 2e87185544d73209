package transition

import (
	"cmp"
	"slices"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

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
	slices.SortFunc(then, func(a, b ring.Node) int { return cmp.Compare(a.Order, b.Order) })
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
