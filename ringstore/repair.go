package ringstore

import (
	"context"

	"github.com/ringward/ringward/ring/change"
)

// PutRepair replaces a ring's latest repair, unless that has changed since the snapshot.
func (s *Store) PutRepair(ctx context.Context, snap *Snapshot, repair change.Repair) error {
	key := liveKey(snap.Ring.Name(), repairLeaf)
	t := s.begin(snap.Ring.Name()).sameRing(snap).when(s.writtenAt(key, snap.repairRevision))
	overwrite(t, key, repair)
	return t.apply(ctx)
}
