package transition

import (
	"cmp"
	"slices"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// Rollback spells out the batch that returns to the members and owners of a past epoch.
func (s *State) Rollback(b change.Batch, past *ring.Ring) (change.Batch, error) {
	if past.Phase() != ring.Stable {
		return b, refusal.Invalid.Errorf("epoch %d is the %s phase of a transition: choose a stable epoch", past.Epoch(), past.Phase())
	}
	if len(s.Open) > 0 {
		return b, refusal.Conflict.Errorf("change %d has not ended: wait for it, or abort it, before rolling back", s.Open[0].ID)
	}
	pastMembers := past.Nodes()
	slices.SortFunc(pastMembers, func(a, b ring.Node) int { return cmp.Compare(a.Order, b.Order) })
	for _, n := range pastMembers {
		b.Join = append(b.Join, change.Member{ID: n.ID, Fields: s.fieldsToReturnTo(n)})
	}
	for _, n := range s.Ring.Nodes() {
		if _, wasMember := past.Node(n.ID); !wasMember {
			b.Leave = append(b.Leave, n.ID)
		}
	}
	b.Replicas = past.Settings().Replicas
	// The other placements follow from the members alone.
	if past.Settings().Placement == ring.Balanced && len(pastMembers) > 0 {
		for rg := range past.All() {
			b.Layout = append(b.Layout, change.Assignment{Span: rg.Span, Owners: rg.Owners})
		}
	}
	return b, nil
}

// fieldsToReturnTo returns what a join must state to make a node as it once was. One that
// is still a member keeps its present address, since that is where it answers now.
func (s *State) fieldsToReturnTo(past ring.Node) change.Fields {
	present, member := s.Ring.Node(past.ID)
	if member {
		past.Addr = present.Addr
	}
	fields, _ := change.Between(present, past)
	fields.Up = nil
	if s.placesByUp() {
		fields.Up = &past.Up // part of that program's mapping
	}
	return fields
}
