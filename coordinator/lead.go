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

// lead gives each ring a driver for as long as the term lasts.
func (c *Coordinator) lead(ctx context.Context, term ringstore.Leadership) {
	c.log.Info("leading")
	c.leading.Store(true)
	defer c.leading.Store(false)
	var tasks sync.WaitGroup
	defer tasks.Wait()
	tasks.Go(func() { c.prune(ctx, term) })
	began, driven, finished := time.Now(), map[string]bool{}, make(chan string)
	for {
		renamed := c.store.RingsAddedOrRemoved()
		for snap := range c.store.Snapshots() {
			name := snap.Ring.Name()
			if driven[name] {
				continue
			}
			driven[name] = true
			tasks.Go(func() {
				(&driver{Coordinator: c, term: term, began: began}).run(ctx, name)
				select {
				case finished <- name:
				case <-ctx.Done():
				}
			})
		}
		select {
		case <-renamed:
		case name := <-finished:
			delete(driven, name)
		case <-ctx.Done():
			c.log.Info("no longer leading")
			return
		}
	}
}

// driver moves one ring on during one term.
type driver struct {
	*Coordinator
	term     ringstore.Leadership
	began    time.Time
	machine  transition.Machine
	balancer balance.Balancer
}

// run returns when the term ends or the ring is deleted.
func (d *driver) run(ctx context.Context, name string) {
	pause := backoff.NewExponentialBackOff()
	pause.InitialInterval, pause.MaxInterval = 50*time.Millisecond, 2*time.Second
	for uid := ""; ctx.Err() == nil; {
		snap := d.store.Snapshot(name)
		if snap == nil || uid != "" && snap.Ring.UID() != uid {
			return
		}
		uid = snap.Ring.UID()
		var wake <-chan time.Time
		changed := snap.Superseded()
		switch err := d.step(ctx, snap); {
		case errors.Is(err, ringstore.ErrStale):
			wake = time.After(pause.NextBackOff()) // if the ring is unchanged, the term is over
		case err != nil && ctx.Err() == nil:
			if d.store.Err() == nil && d.store.Full() == nil { // the store has said those, once for all rings
				d.log.Error("cannot move the ring on", "ring", name, "error", err)
			}
			wake, changed = time.After(pause.NextBackOff()), nil
		default:
			if pause.Reset(); !d.machine.Wake().IsZero() {
				wake = time.After(time.Until(d.machine.Wake()))
			}
		}
		select {
		case <-changed:
		case <-wake:
		case <-ctx.Done():
		}
	}
}

// step does the one most pressing thing that a snapshot calls for.
func (d *driver) step(ctx context.Context, snap *ringstore.Snapshot) error {
	clock := transition.Clock{Steady: d.store.UninterruptedSince(), Now: time.Now()}
	if clock.Steady.Before(d.began) {
		clock.Steady = d.began
	}
	stepped, err := d.advance(ctx, snap, clock)
	if stepped || err != nil {
		return err
	}
	if batch := d.machine.Upkeep(&snap.State); batch != nil {
		_, _, err = d.submit(ctx, snap.Ring.Name(), *batch, transition.Asker{Name: transition.Coordinator})
		return err
	}
	return d.balance(ctx, snap, clock)
}

// advance commits the ring's next step, and reports whether there was one.
func (d *driver) advance(ctx context.Context, snap *ringstore.Snapshot, clock transition.Clock) (stepped bool, err error) {
	large := isLarge(&snap.State, change.Batch{})
	done, err := d.gate.EnterAsLeader(ctx, workqueue.Job{Large: large})
	if err != nil {
		return false, err
	}
	defer done()
	step, err := d.machine.Next(d.loaded(ctx, snap), clock)
	if step == nil || err != nil {
		return false, err
	}
	if !large {
		done() // small rings wait for etcd side by side; storing a large one takes memory
	}
	return true, d.commit(ctx, snap, step)
}

func (d *driver) commit(ctx context.Context, snap *ringstore.Snapshot, step *transition.Step) error {
	// Nothing refers to the step once it is encoded, so that its ring can be freed
	// while the mirror builds its own.
	name, began := snap.Ring.Name(), time.Now()
	newEpoch, entry, endings := step.Ring != nil, step.Entry, step.Ended
	err := d.store.Commit(ctx, d.term, snap, step)
	if d.config.Committed != nil && !errors.Is(err, ringstore.ErrStale) && !errors.Is(err, context.Canceled) {
		d.config.Committed(time.Since(began), err)
	}
	if err != nil {
		return err
	}
	if newEpoch {
		d.log.Info("epoch", "ring", name, "epoch", entry.Epoch, "phase", entry.Phase, "what", entry.Summary)
	}
	for _, ended := range endings {
		if ended.Error != "" {
			d.log.Warn("change "+string(ended.State), "ring", name, "change", ended.ID, "what", ended.Summary, "why", ended.Error)
		}
	}
	return nil
}
