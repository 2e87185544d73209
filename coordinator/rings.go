package coordinator

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/transition"
)

// settingsWait is how long PutRing waits for each change that it makes.
const settingsWait = 2 * time.Second

// allRings returns every ring's present epoch, or else its damage, sorted by name.
func (c *Coordinator) allRings(ctx context.Context) (rings []*ring.Ring, damaged []*Damage, err error) {
	if err := c.store.Sync(ctx); err != nil {
		return nil, nil, err
	}
	states, damaged := c.States()
	for _, state := range states {
		rings = append(rings, state.Ring)
	}
	slices.SortFunc(rings, func(a, b *ring.Ring) int { return strings.Compare(a.Name(), b.Name()) })
	slices.SortFunc(damaged, func(a, b *Damage) int { return strings.Compare(a.Ring, b.Ring) })
	return rings, damaged, nil
}

// Ring returns a ring's present epoch.
func (c *Coordinator) Ring(ctx context.Context, name string) (*ring.Ring, error) {
	snap, err := c.snapshot(ctx, name)
	if err != nil {
		return nil, err
	}
	return snap.Ring, nil
}

// State returns a ring's present epoch, with its leases and open changes.
func (c *Coordinator) State(ctx context.Context, name string) (*transition.State, error) {
	snap, err := c.snapshot(ctx, name)
	if err != nil {
		return nil, err
	}
	return &snap.State, nil
}

// LatestState returns the state of a ring that has just been read, and does not ask etcd.
// It is nil if the ring has been deleted since.
func (c *Coordinator) LatestState(name string) *transition.State {
	snap := c.store.Snapshot(name)
	if snap == nil {
		return nil
	}
	return &snap.State
}

// PutRing creates a ring, or changes the settings of one that exists.
func (c *Coordinator) PutRing(ctx context.Context, name string, settings change.Settings, by string) (r *ring.Ring, created bool, err error) {
	r, created, err = c.findOrCreate(ctx, name, settings, by)
	if err != nil || created {
		return r, created, err
	}
	r, err = c.changeSettings(ctx, r, settings, by)
	return r, false, err
}

// CreateRing creates a ring, and refuses if there is one of that name.
func (c *Coordinator) CreateRing(ctx context.Context, name string, settings change.Settings, by string) (*ring.Ring, error) {
	r, created, err := c.findOrCreate(ctx, name, settings, by)
	if err == nil && !created {
		return nil, refusal.Conflict.Errorf("ring %s exists already", name)
	}
	return r, err
}

// findOrCreate leaves a ring that exists as it is.
func (c *Coordinator) findOrCreate(ctx context.Context, name string, settings change.Settings, by string) (r *ring.Ring, created bool, err error) {
	if err := ring.CheckName(name); err != nil {
		return nil, false, refusal.Invalid.Wrap(err)
	}
	for {
		r, err = c.Ring(ctx, name)
		if !errors.Is(err, refusal.NotFound) {
			return r, false, err
		}
		r, err = c.create(ctx, name, settings, by)
		if errors.Is(err, ringstore.ErrStale) {
			continue // another request has just created it
		}
		return r, err == nil, err
	}
}

func (c *Coordinator) create(ctx context.Context, name string, given change.Settings, by string) (*ring.Ring, error) {
	settings := given.Complete()
	pace := given.Pacing.Onto(ring.DefaultPace())
	if err := errors.Join(settings.Validate(), pace.Validate()); err != nil {
		return nil, refusal.Invalid.Wrap(err)
	}
	if err := transition.CheckNewRing(settings); err != nil {
		return nil, err
	}
	if c.store.NumRings() >= MaxRings {
		return nil, refusal.Limit.Errorf("there are %d rings, which is the limit: delete one first", MaxRings)
	}
	r, err := ring.New(name, strings.ToLower(rand.Text()), settings, time.Now())
	if err != nil {
		return nil, err
	}
	const summary = "create the ring"
	return r, c.store.Create(ctx, r, pace, change.Entry{
		Epoch: r.Epoch(), Phase: r.Phase(), Time: r.Time(), Summary: summary, Changes: []change.Cause{{Summary: summary, By: by}},
	})
}

// changeSettings asks for the settings that differ. Replicas go in a change of their
// own, since the others need not wait for data to move.
func (c *Coordinator) changeSettings(ctx context.Context, r *ring.Ring, given change.Settings, by string) (*ring.Ring, error) {
	have := r.Settings()
	if err := given.CheckFixed(have); err != nil {
		return nil, err
	}
	want := given.Onto(have)
	if err := want.Validate(); err != nil {
		return nil, refusal.Invalid.Wrap(err)
	}
	snap, err := c.localSnapshot(r.Name())
	if err != nil {
		return nil, err
	}
	var batches []change.Batch
	if given.Tuning.Onto(have) != have || given.Pacing.Onto(snap.Pace()) != snap.Pace() {
		batches = append(batches, change.Batch{Settings: &given.Tuning})
	}
	if want.Replicas != have.Replicas {
		replicas := change.Batch{Replicas: want.Replicas}
		// This is checked first, or a request that is refused could still change the other settings.
		if _, err := snap.Admit(replicas); err != nil {
			return nil, err
		}
		batches = append(batches, replicas)
	}
	for _, batch := range batches {
		if _, err := c.Submit(ctx, r.Name(), batch, transition.Asker{Name: by}, settingsWait); err != nil {
			return nil, err
		}
	}
	return c.Ring(ctx, r.Name())
}

// DeleteOptions are the ways to delete a ring.
type DeleteOptions struct {
	// Force deletes even a ring that has members, or is damaged.
	Force bool
}

// DeleteRing deletes a ring and its history.
func (c *Coordinator) DeleteRing(ctx context.Context, name string, options DeleteOptions, by string) error {
	err := c.retryIfStale(ctx, name, func(snap *ringstore.Snapshot) error {
		if members := snap.Ring.NumNodes(); members > 0 && !options.Force {
			return refusal.Conflict.Errorf("ring %s still has members (%d): remove them first, or use force", name, members)
		}
		return c.store.Delete(ctx, snap)
	})
	if damage, damaged := errors.AsType[*Damage](err); damaged && options.Force {
		err = c.store.DeleteDamaged(ctx, damage)
	}
	if errors.Is(err, ringstore.ErrStale) {
		return refusal.Conflict.Errorf("ring %s was damaged, and has just been written to: see whether it still needs deleting", name)
	}
	if err == nil {
		c.log.Warn("ring deleted", "ring", name, "by", by)
	}
	return err
}
