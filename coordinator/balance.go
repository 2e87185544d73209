package coordinator

import (
	"context"
	"errors"

	"github.com/ringward/ringward/coordinator/workqueue"
	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/transition"
	"github.com/ringward/ringward/transition/balance"
)

// stateWithLoad returns a snapshot's state, with the load if the next step may need it.
func (d *driver) stateWithLoad(ctx context.Context, snap *ringstore.Snapshot) *transition.State {
	if !snap.NeedsLoad() {
		return &snap.State
	}
	sample, err := d.sampleLoad(ctx, snap.Ring)
	if err != nil {
		// A change must not wait for load, which only improves it.
		d.log.Warn("placing without load", "ring", snap.Ring.Name(), "error", err)
	}
	return balance.WithLoad(&snap.State, sample)
}

// balance shows the balancer the load once a period, and submits any rebalance that it asks for.
func (d *driver) balance(ctx context.Context, snap *ringstore.Snapshot, clock transition.Clock) error {
	due, next := d.balancer.Due(&snap.State, clock, d.config.LoadPeriod)
	d.machine.WakeBy(next)
	if !due {
		return nil
	}
	done, err := d.limiter.EnterAsLeader(ctx, workqueue.Job{Large: isLarge(&snap.State, change.Batch{})})
	if err != nil {
		return err
	}
	sample, err := d.sampleLoad(ctx, snap.Ring)
	if err != nil {
		// The look counts as one without load.
		d.log.Warn("cannot read the load", "ring", snap.Ring.Name(), "error", err)
	}
	rebalance, whyNot := d.balancer.Look(&snap.State, sample)
	done()
	d.perRing(snap).whyNotRebalanced.Store(&whyNot)
	if rebalance == nil {
		return nil
	}
	d.plans.Remember(snap.Ring, rebalance.Batch, transition.Coordinator, rebalance.Load)
	_, err = d.submit(ctx, snap.Ring.Name(), rebalance.Batch, transition.Asker{Name: transition.Coordinator})
	if errors.Is(err, refusal.Conflict) {
		return nil // another change came first, and the load will be looked at after it
	}
	return err
}

// plan says what a batch would do. If load decides that, it remembers the load,
// so that the plan can be run exactly.
func (c *Coordinator) plan(ctx context.Context, snap *ringstore.Snapshot, batch change.Batch) (change.Plan, error) {
	if !snap.PlacesByLoad(&batch) {
		return runStoppable(ctx, &snap.State, func(s *transition.State) (change.Plan, error) { return s.Plan(batch) })
	}
	sample, err := c.sampleLoad(ctx, snap.Ring)
	if err != nil {
		return change.Plan{}, err
	}
	var pinned *transition.PinnedLoad
	plan, err := runStoppable(ctx, &snap.State, func(s *transition.State) (plan change.Plan, err error) {
		plan, pinned, err = balance.Plan(s, batch, sample)
		return plan, err
	})
	if err == nil {
		c.plans.Remember(snap.Ring, batch, "", pinned)
	}
	return plan, err
}

// plannedLoad returns the load that a batch with if_epoch must be placed by. It
// is nil for any other batch, and where load decides nothing.
func (c *Coordinator) plannedLoad(snap *ringstore.Snapshot, batch change.Batch, by string) (*transition.PinnedLoad, error) {
	if batch.IfEpoch == 0 || !snap.PlacesByLoad(&batch) {
		return nil, nil
	}
	if pinned := c.plans.Recall(snap.Ring, batch, by); pinned != nil {
		return pinned, nil
	}
	return nil, refusal.Conflict.Errorf("the ring is balanced by load, and this coordinator does not know which load that plan went by: " +
		"plan the same batch again with dry_run, and run it through the same coordinator")
}
