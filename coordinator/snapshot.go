package coordinator

import (
	"context"
	"errors"
	"time"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ringstore"
)

// snapshot returns a ring's state, no older than anything that any coordinator has answered.
func (c *Coordinator) snapshot(ctx context.Context, name string) (*ringstore.Snapshot, error) {
	if err := c.store.SyncRing(ctx, name); err != nil {
		return nil, err
	}
	return c.localSnapshot(name)
}

// localSnapshot does not ask etcd. It shows this coordinator's own writes, but perhaps not another's.
func (c *Coordinator) localSnapshot(name string) (*ringstore.Snapshot, error) {
	snap, damage := c.store.Lookup(name)
	if damage != nil {
		return nil, damage
	}
	if snap == nil {
		return nil, refusal.NotFound.Errorf("there is no ring %.80q: check the name, or create it", name)
	}
	return snap, nil
}

// localSnapshotByUID is localSnapshot for a ring that was seen before. It does
// not return another ring that has since taken the name.
func (c *Coordinator) localSnapshotByUID(name, uid string) (*ringstore.Snapshot, error) {
	snap, damage := c.store.Lookup(name)
	if damage != nil {
		return nil, damage
	}
	if snap == nil || snap.Ring.UID() != uid {
		return nil, refusal.NotFound.Errorf("ring %s was deleted", name)
	}
	return snap, nil
}

// checkNotDeleted follows every read of a ring's history. History is stored under
// the ring's name. So if the ring was deleted and created again while the request
// waited for its turn, what has been read belongs to another ring.
func (c *Coordinator) checkNotDeleted(ctx context.Context, name, uid string) error {
	if err := c.store.SyncRing(ctx, name); err != nil {
		return err
	}
	_, err := c.localSnapshotByUID(name, uid)
	return err
}

// retryIfStale runs a write that is based on a snapshot. If another write has
// come between the two, it runs it again on a newer snapshot.
func (c *Coordinator) retryIfStale(ctx context.Context, name string, write func(*ringstore.Snapshot) error) error {
	for {
		snap, err := c.snapshot(ctx, name)
		if err == nil {
			err = write(snap)
		}
		if !errors.Is(err, ringstore.ErrStale) {
			return err
		}
	}
}

// await returns the first snapshot, from this one on, for which done holds. If
// wait or ctx ends first, it returns the last one that it saw, without an error.
func (c *Coordinator) await(ctx context.Context, snap *ringstore.Snapshot, wait time.Duration, done func(*ringstore.Snapshot) bool) (*ringstore.Snapshot, error) {
	if wait <= 0 {
		return snap, nil
	}
	timeout := time.NewTimer(wait)
	defer timeout.Stop()
	for !done(snap) {
		select {
		case <-snap.Superseded():
		case <-timeout.C:
			return snap, nil
		case <-ctx.Done():
			return snap, nil
		}
		next, err := c.localSnapshotByUID(snap.Ring.Name(), snap.Ring.UID())
		if err != nil {
			return nil, err
		}
		snap = next
	}
	return snap, nil
}
