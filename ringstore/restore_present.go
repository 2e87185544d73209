package ringstore

import (
	"context"
	"maps"
	"slices"

	"github.com/ringward/ringward/ring"
)

// PresentRings returns the rings that the restore is about to replace, sorted by name.
// complete says that none is left out, as one that is damaged is. Nothing is written.
func (t *Target) PresentRings(ctx context.Context) (rings []*ring.Ring, complete bool) {
	if !t.Occupied {
		return nil, false
	}
	if t.s.embedded == nil {
		return t.s.readWholeRings(ctx)
	}
	// A data directory that cannot be read may be why a restore is wanted.
	_ = t.s.embedded.readCopy(ctx, func(offline *Store, _ int64) error {
		rings, complete = offline.readWholeRings(ctx)
		return nil
	})
	return rings, complete
}

func (s *Store) readWholeRings(ctx context.Context) (rings []*ring.Ring, complete bool) {
	results, err := s.newReader().readRings(ctx, liveArea)
	complete = err == nil
	for _, name := range slices.Sorted(maps.Keys(results)) {
		if result := results[name]; result.snap != nil {
			rings = append(rings, result.snap.Ring)
		} else if result.damage != nil {
			complete = false
		}
	}
	return rings, complete
}
