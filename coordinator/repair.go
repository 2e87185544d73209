package coordinator

import (
	"context"
	"time"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringstore"
)

// StartRepair has the owners of some nodes' ranges compare them, or with no nodes all
// ranges. It waits for the end for at most wait. A request that a running repair
// covers answers that one.
func (c *Coordinator) StartRepair(ctx context.Context, name string, of []string, by string, wait time.Duration) (change.Repair, error) {
	err := c.retryIfStale(ctx, name, func(snap *ringstore.Snapshot) error {
		repair, err := snap.AdmitRepair(snap.LastRepair, of, by, time.Now().UTC())
		if err != nil || repair.ID == snap.LastRepair.ID {
			return err
		}
		return c.store.PutRepair(ctx, snap, repair)
	})
	if err != nil {
		return change.Repair{}, err
	}
	return c.LastRepair(ctx, name, wait)
}

// LastRepair returns a ring's latest repair, after waiting for its end for at most wait.
func (c *Coordinator) LastRepair(ctx context.Context, name string, wait time.Duration) (change.Repair, error) {
	snap, err := c.snapshot(ctx, name)
	if err != nil {
		return change.Repair{}, err
	}
	if snap.LastRepair.ID == 0 {
		return change.Repair{}, refusal.NotFound.Errorf("nobody has asked for a repair of ring %s", name)
	}
	snap, err = c.await(ctx, snap, wait, func(snap *ringstore.Snapshot) bool { return snap.LastRepair.State != change.RepairRunning })
	if err != nil {
		return change.Repair{}, err
	}
	return snap.RepairProgress(snap.LastRepair), nil
}

// LatestRepair is LastRepair for a ring that has just been read, and does not ask etcd.
// It is zero if there has been none.
func (c *Coordinator) LatestRepair(name string) change.Repair {
	snap := c.store.Snapshot(name)
	if snap == nil {
		return change.Repair{}
	}
	return snap.RepairProgress(snap.LastRepair)
}

// AbortRepair stops a ring's repair, if one is running. What has been merged stays.
func (c *Coordinator) AbortRepair(ctx context.Context, name string) (change.Repair, error) {
	err := c.retryIfStale(ctx, name, func(snap *ringstore.Snapshot) error {
		if snap.LastRepair.State != change.RepairRunning {
			return nil
		}
		repair := snap.RepairProgress(snap.LastRepair)
		repair.State = change.RepairAborted
		repair.Ended = time.Now().UTC()
		return c.store.PutRepair(ctx, snap, repair)
	})
	if err != nil {
		return change.Repair{}, err
	}
	return c.LastRepair(ctx, name, 0)
}

// endRepair records the end of a repair that is over, and reports whether there was one.
func (d *driver) endRepair(ctx context.Context, snap *ringstore.Snapshot) (ended bool, err error) {
	repair, ended := snap.EndOfRepair(snap.LastRepair, time.Now().UTC())
	if !ended {
		return false, nil
	}
	if err := d.store.PutRepair(ctx, snap, repair); err != nil {
		return false, err
	}
	d.log.Info("repair "+string(repair.State), "ring", snap.Ring.Name(), "repair", repair.ID, "bytes", repair.Bytes)
	return true, nil
}
