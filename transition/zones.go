package transition

import (
	"maps"
	"slices"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring/change"
)

// SpellOutZones returns a batch that names by id the members which b names by zone.
func (s *State) SpellOutZones(b change.Batch) (change.Batch, error) {
	zones := b.ByZone
	if zones == (change.ByZone{}) {
		return b, nil
	}
	b.ByZone = change.ByZone{}
	lists := []struct {
		zone string
		ids  *[]string
	}{{zones.LeaveZone, &b.Leave}, {zones.CordonZone, &b.Cordon}, {zones.DrainZone, &b.Drain}, {zones.UncordonZone, &b.Uncordon}}
	for _, list := range lists {
		if list.zone == "" {
			continue
		}
		members, err := s.MembersOfZone(list.zone)
		if err != nil {
			return b, err
		}
		named := setOf(*list.ids)
		*list.ids = slices.Concat(*list.ids, filter(members, func(id string) bool { return !named[id] }))
	}
	return b, b.Validate()
}

// MembersOfZone returns the ids of a zone's members, sorted. A zone that has none is
// an error, since its name is most likely mistyped.
func (s *State) MembersOfZone(zone string) ([]string, error) {
	var ids []string
	known := map[string]bool{}
	for _, n := range s.Ring.Nodes() {
		if n.Zone == zone {
			ids = append(ids, n.ID)
		}
		known[n.Zone] = true
	}
	delete(known, "")
	switch {
	case len(ids) > 0:
		return ids, nil
	case len(known) == 0:
		return nil, refusal.Conflict.Errorf("no member is in zone %q, and none has a zone at all: name the nodes by id", zone)
	}
	return nil, refusal.Conflict.Errorf("no member is in zone %q: the zones are %s", zone, change.Some(slices.Sorted(maps.Keys(known))))
}
