package coordinator

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"github.com/ringward/ringward/coordinator/workqueue"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/transition"
)

// Plan says what a batch would do, and stores nothing. The plan is shared, and must not be modified.
func (c *Coordinator) Plan(ctx context.Context, name string, batch change.Batch, by transition.Asker) (change.Plan, error) {
	if err := batch.Validate(); err != nil {
		return change.Plan{}, err
	}
	snap, err := c.snapshot(ctx, name)
	if err != nil {
		return change.Plan{}, err
	}
	// The key has the role, since a node may be refused what an operator is not.
	text, _ := json.Marshal(batch) // it came as JSON
	job := workqueue.Job{
		Key:   fmt.Sprintf("plan %p %t %x", snap, by.Node, sha256.Sum256(text)),
		Large: isLarge(&snap.State, batch),
	}
	return workqueue.Do(ctx, c.limiter, job, func(ctx context.Context) (change.Plan, int64, error) {
		plan, err := c.planAndCheck(ctx, snap, batch, by)
		return plan, planBytes(plan), err
	})
}

// planAndCheck makes the same checks as admitAndStore, so that a plan says whether its change would be refused.
func (c *Coordinator) planAndCheck(ctx context.Context, snap *ringstore.Snapshot, batch change.Batch, by transition.Asker) (change.Plan, error) {
	batch, err := c.spellOut(ctx, snap, batch)
	if err != nil {
		return change.Plan{}, err
	}
	plan, err := c.plan(ctx, snap, batch)
	if err != nil {
		return change.Plan{}, err
	}
	snap.Conclude(&plan)
	if err := snap.CheckRole(batch, by); err != nil {
		return change.Plan{}, err
	}
	wouldBeStored := plan.Refusal == "" && !plan.NothingToDo && plan.UnderWay == 0
	if !wouldBeStored {
		return plan, nil
	}
	if noRoom := snap.CheckRoom(batch, by); noRoom != nil {
		plan.Refusal = noRoom.Error()
		plan.Notes = append(plan.Notes, noRoom.Error())
	}
	return plan, nil
}
