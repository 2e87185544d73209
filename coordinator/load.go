package coordinator

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/transition"
)

// LoadPeriod is the default of Config.LoadPeriod.
const LoadPeriod = 5 * time.Second

func (c *Coordinator) startLoad() {
	c.config.LoadPeriod = cmp.Or(c.config.LoadPeriod, LoadPeriod)
	c.loads = c.store.Loads(c.config.LoadPeriod)
	c.tasks.Go(c.sweepLoad)
}

// sweepLoad frees expired reports until the coordinator closes.
func (c *Coordinator) sweepLoad() {
	for tick := time.Tick(c.config.LoadPeriod); ; {
		select {
		case <-tick:
			c.loads.Sweep()
		case <-c.life.Done():
			return
		}
	}
}

func (c *Coordinator) sample(ctx context.Context, r *ring.Ring) (transition.LoadSample, error) {
	reports, _, err := c.loads.Get(ctx, r)
	return transition.SumLoad(reports, r.Settings().Partitions), err
}

// loaded returns a snapshot's state, with the load if the next step may need it.
func (d *driver) loaded(ctx context.Context, snap *ringstore.Snapshot) *transition.State {
	if !snap.AwaitsLoad() {
		return &snap.State
	}
	sample, err := d.sample(ctx, snap.Ring)
	if err != nil {
		// A change must not wait for load, which only improves it.
		d.log.Warn("placing without load", "ring", snap.Ring.Name(), "error", err)
	}
	return snap.WithLoad(sample)
}

// balance looks at the load once a period, and asks for a rebalance when that is called for.
func (d *driver) balance(ctx context.Context, snap *ringstore.Snapshot) error {
	if !d.machine.LoadDue(&snap.State, d.config.LoadPeriod) {
		return nil
	}
	done, err := d.gate.Lead(ctx, isLarge(&snap.State, change.Batch{}))
	if err != nil {
		return err
	}
	sample, err := d.sample(ctx, snap.Ring)
	if err != nil {
		d.log.Warn("cannot read the load", "ring", snap.Ring.Name(), "error", err) // the look counts as one without load
	}
	rebalance, held := d.machine.Balance(&snap.State, sample)
	done()
	d.desk(snap).held.Store(&held)
	if rebalance == nil {
		return nil
	}
	d.plans.remember(snap.Ring, rebalance.Batch, transition.Coordinator, rebalance.Load)
	_, _, err = d.submit(ctx, snap.Ring.Name(), rebalance.Batch, transition.Asker{Name: transition.Coordinator})
	if errors.Is(err, refusal.Conflict) {
		return nil // another change came first, and the load will be looked at after it
	}
	return err
}

// plan remembers the load that it went by, so that the plan can be run exactly.
func (c *Coordinator) plan(ctx context.Context, snap *ringstore.Snapshot, batch change.Batch) (change.Plan, error) {
	if !snap.PlacesByLoad(&batch) {
		return snap.Plan(batch)
	}
	sample, err := c.sample(ctx, snap.Ring)
	if err != nil {
		return change.Plan{}, err
	}
	plan, load, err := snap.PlanWithLoad(batch, sample)
	if err == nil {
		c.plans.remember(snap.Ring, batch, "", load)
	}
	return plan, err
}

// plannedLoad returns the load that a batch with if_epoch must be placed by.
func (c *Coordinator) plannedLoad(snap *ringstore.Snapshot, batch change.Batch, by string) (*transition.PinnedLoad, error) {
	if batch.IfEpoch == 0 || !snap.PlacesByLoad(&batch) {
		return nil, nil
	}
	if load := c.plans.recall(snap.Ring, batch, by); load != nil {
		return load, nil
	}
	return nil, refusal.Conflict.Errorf("the ring is balanced by load, and this coordinator does not know which load that plan went by: " +
		"plan the same batch again with dry_run, and run it through the same coordinator")
}

// plans has the load of the latest plan of each batch, as far as there is room.
type plans struct {
	mu     sync.Mutex
	recent []planned // oldest first
}

type planned struct {
	key  planKey
	load *transition.PinnedLoad
}

type planKey struct {
	uid          string
	epoch, batch uint64
	// automatic keeps the leader's plans from standing in for an operator's.
	automatic bool
}

func keyOf(r *ring.Ring, batch change.Batch, by string) planKey {
	batch.IfEpoch, batch.Reason, batch.Force, batch.AcceptLoss = 0, "", false, nil // placement sees none of them
	text, _ := json.Marshal(batch)                                                 // it came as JSON
	return planKey{r.UID(), r.Epoch(), xxhash.Sum64(text), by == transition.Coordinator}
}

func (p *plans) remember(r *ring.Ring, batch change.Batch, by string, load *transition.PinnedLoad) {
	const maxPlans, maxBytes = 1000, 32 << 20
	key := keyOf(r, batch, by)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.recent = slices.DeleteFunc(p.recent, func(old planned) bool {
		return old.key == key || old.key.uid == key.uid && old.key.epoch < key.epoch
	})
	from, bytes := len(p.recent), 0
	for ; from > 0 && len(p.recent)-from < maxPlans && bytes < maxBytes; from-- {
		bytes += len(p.recent[from-1].load.Rates)
	}
	p.recent = append(slices.Delete(p.recent, 0, from), planned{key, load})
}

func (p *plans) recall(r *ring.Ring, batch change.Batch, by string) *transition.PinnedLoad {
	key := keyOf(r, batch, by)
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.IndexFunc(p.recent, func(old planned) bool { return old.key == key }); i >= 0 {
		return p.recent[i].load
	}
	return nil
}
