package coordinator

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/ringward/ringward/coordinator/workqueue"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/transition"
	"github.com/ringward/ringward/transition/balance"
)

// campaign stands for leader again and again, until the coordinator closes.
func (c *Coordinator) campaign() {
	for {
		err := c.store.Lead(c.life, c.lead)
		select {
		case <-c.life.Done():
			return
		case <-time.After(250 * time.Millisecond):
			c.log.Debug("standing for leader again", "after", err)
		}
	}
}

// lead runs one driver for each ring, until ctx ends with the leadership.
func (c *Coordinator) lead(ctx context.Context, leadership ringstore.Leadership) {
	c.log.Info("leading")
	c.leading.Store(true)
	defer c.leading.Store(false)
	var tasks sync.WaitGroup
	defer tasks.Wait()
	tasks.Go(func() { c.prune(ctx, leadership) })

	leadingSince := time.Now()
	hasDriver := map[string]bool{}
	driverEnded := make(chan string)
	for {
		ringsChanged := c.store.RingsAddedOrRemoved()
		for snap := range c.store.Snapshots() {
			name := snap.Ring.Name()
			if hasDriver[name] {
				continue
			}
			hasDriver[name] = true
			d := &driver{Coordinator: c, leadership: leadership, leadingSince: leadingSince}
			tasks.Go(func() {
				d.run(ctx, name)
				select {
				case driverEnded <- name:
				case <-ctx.Done():
				}
			})
		}
		select {
		case <-ringsChanged:
		case name := <-driverEnded:
			delete(hasDriver, name)
		case <-ctx.Done():
			c.log.Info("no longer leading")
			return
		}
	}
}

// driver moves one ring on during one leadership.
type driver struct {
	*Coordinator
	leadership   ringstore.Leadership
	leadingSince time.Time
	machine      transition.Machine
	balancer     balance.Balancer
}

// run takes a step at each new snapshot, and whenever the machine has asked to be
// woken. It returns when the leadership ends or the ring is deleted.
func (d *driver) run(ctx context.Context, name string) {
	retries := backoff.NewExponentialBackOff()
	retries.InitialInterval = 50 * time.Millisecond
	retries.MaxInterval = 2 * time.Second
	var uid string
	for ctx.Err() == nil {
		snap := d.store.Snapshot(name)
		if snap == nil {
			return
		}
		if uid != "" && snap.Ring.UID() != uid {
			return // another ring has taken the name, and needs a machine of its own
		}
		uid = snap.Ring.UID()

		var timer <-chan time.Time
		newSnapshot := snap.Superseded()
		err := d.step(ctx, snap)
		switch {
		case ctx.Err() != nil:
			return
		case errors.Is(err, ringstore.ErrStale):
			// Either a newer snapshot is on its way, or the leadership is over.
			timer = time.After(retries.NextBackOff())
		case err != nil:
			d.logFailure(name, err)
			timer = time.After(retries.NextBackOff())
			newSnapshot = nil // or a busy ring would cut every pause short
		default:
			retries.Reset()
			if wake := d.machine.Wake(); !wake.IsZero() {
				timer = time.After(time.Until(wake))
			}
		}
		select {
		case <-newSnapshot:
			d.gatherJoins(ctx, snap, timer)
		case <-timer:
		case <-ctx.Done():
		}
	}
}

// gatherJoins lets more joins come before the next step, if nothing else has happened since
// the last. A step goes through every open change, so the more there are, the longer it waits.
// That is 100 ms for 2,000, and less than joins wait anyway to share a transition.
func (d *driver) gatherJoins(ctx context.Context, stepped *ringstore.Snapshot, wake <-chan time.Time) {
	const perOpenChange = 50 * time.Microsecond
	if len(stepped.Open) == 0 {
		return
	}
	enough := time.After(time.Duration(len(stepped.Open)) * perOpenChange)
	for {
		snap := d.store.Snapshot(stepped.Ring.Name())
		if snap == nil || !snap.OnlyAddsJoinsTo(stepped) {
			return
		}
		select {
		case <-snap.Superseded():
		case <-enough:
			return
		case <-wake:
			return
		case <-ctx.Done():
			return
		}
	}
}

// logFailure leaves out an outage and a full store, which the store logs once for all rings.
func (d *driver) logFailure(name string, err error) {
	if d.store.Err() == nil && d.store.Full() == nil {
		d.log.Error("cannot move the ring on", "ring", name, "error", err)
	}
}

// step does the one most pressing thing that a snapshot calls for: the next step
// of a transition, or else upkeep such as an eviction, or else a look at the load.
func (d *driver) step(ctx context.Context, snap *ringstore.Snapshot) error {
	clock := transition.Clock{UninterruptedSince: d.store.UninterruptedSince(), Now: time.Now()}
	if clock.UninterruptedSince.Before(d.leadingSince) {
		clock.UninterruptedSince = d.leadingSince
	}
	stepped, err := d.advance(ctx, snap, clock)
	if stepped || err != nil {
		return err
	}
	ended, err := d.endRepair(ctx, snap)
	if ended || err != nil {
		return err
	}
	if batch := d.machine.Upkeep(&snap.State); batch != nil {
		_, err := d.submit(ctx, snap.Ring.Name(), *batch, transition.Asker{Name: transition.Coordinator})
		return err
	}
	return d.balance(ctx, snap, clock)
}

// advance commits the ring's next step, and reports whether there was one.
func (d *driver) advance(ctx context.Context, snap *ringstore.Snapshot, clock transition.Clock) (stepped bool, err error) {
	job := workqueue.Job{Large: isLarge(&snap.State, change.Batch{})}
	endTurn, err := d.limiter.EnterAsLeader(ctx, job)
	if err != nil {
		return false, err
	}
	defer endTurn()
	step, err := runStoppable(ctx, d.stateWithLoad(ctx, snap), func(s *transition.State) (*transition.Step, error) {
		return d.machine.Next(s, clock)
	})
	if step == nil || err != nil {
		return false, err
	}
	// Storing a large ring takes memory, so it keeps its turn. Small rings wait for etcd side by side.
	if !job.Large {
		endTurn()
	}
	return true, d.commit(ctx, snap, step)
}

func (d *driver) commit(ctx context.Context, snap *ringstore.Snapshot, step *transition.Step) error {
	// These are copied so that nothing refers to the step once it is encoded. Its
	// ring can then be freed while the store builds its own copy from the delta.
	newEpoch := step.Ring != nil
	entry := step.Entry
	endedChanges := step.Ended

	name := snap.Ring.Name()
	began := time.Now()
	err := d.store.Commit(ctx, d.leadership, snap, step)
	overtaken := errors.Is(err, ringstore.ErrStale) || errors.Is(err, context.Canceled)
	if d.config.Committed != nil && !overtaken {
		d.config.Committed(time.Since(began), err)
	}
	if err != nil {
		return err
	}
	if newEpoch {
		d.log.Info("epoch", "ring", name, "epoch", entry.Epoch, "phase", entry.Phase, "what", entry.Summary)
	}
	for _, ended := range endedChanges {
		if ended.Error != "" {
			d.log.Warn("change "+string(ended.State), "ring", name, "change", ended.ID, "what", ended.Summary, "why", ended.Error)
		}
	}
	return nil
}
