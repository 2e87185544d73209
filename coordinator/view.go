package coordinator

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ringward/ringward/coordinator/workqueue"
	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ringstore"
)

// When picks an epoch by its number or by a time. The zero value is the present.
type When struct {
	Epoch uint64
	At    time.Time
}

// View is something that is worked out from one epoch.
type View[T any] struct {
	// Name tells the view from all others, so that equal requests share the work.
	Name string
	// HoldsRanges says that the result grows with the ranges, and not only with the nodes.
	HoldsRanges bool
	Of          func(*ring.Ring) T
}

// Look returns a view of an epoch. The result is shared, and must not be modified.
func Look[T any](ctx context.Context, c *Coordinator, name string, when When, view View[T]) (result T, err error) {
	now, epoch, err := c.resolve(ctx, name, when)
	if err != nil {
		return result, err
	}
	return look(ctx, c, now, epoch, view)
}

// LookAt is Look for the present epoch, when the caller has that already.
func LookAt[T any](ctx context.Context, c *Coordinator, now *ring.Ring, view View[T]) (T, error) {
	return look(ctx, c, now, now.Epoch(), view)
}

func look[T any](ctx context.Context, c *Coordinator, now *ring.Ring, epoch uint64, view View[T]) (T, error) {
	job := workqueue.Job{
		Key:   fmt.Sprint("view ", now.UID(), " ", epoch, " ", view.Name),
		Large: epoch != now.Epoch() || view.HoldsRanges && hasManyRanges(now), // a ring may have been of any size
	}
	read := c.reader(now, epoch)
	return workqueue.Do(ctx, c.gate, job, func(ctx context.Context) (result T, bytes int64, err error) {
		r, err := read(ctx)
		if err != nil {
			return result, 0, err
		}
		if view.HoldsRanges {
			return view.Of(r), ringBytes(r), nil
		}
		return view.Of(r), nodeBytes(r), nil
	})
}

// LookAtAll returns what a function makes of the present epoch of each ring that is shown, by name,
// and the damage of those that have none.
func LookAtAll[T any](ctx context.Context, c *Coordinator, shown func(name string) bool, of func(*ring.Ring) T) ([]T, []*Damage, error) {
	rings, damaged, err := c.Rings(ctx)
	if err != nil {
		return nil, nil, err
	}
	list, err := workqueue.Do(ctx, c.gate, workqueue.Job{}, func(ctx context.Context) (list []T, bytes int64, err error) {
		list = []T{}
		for _, r := range rings {
			if ctx.Err() != nil {
				return nil, 0, refusal.Unavailable.Wrap(ctx.Err())
			}
			if shown(r.Name()) {
				list, bytes = append(list, of(r)), bytes+bytesPerRecord+nodeBytes(r)
			}
		}
		return list, bytes, nil
	})
	return list, slices.DeleteFunc(damaged, func(damage *Damage) bool { return !shown(damage.Ring) }), err
}

// At returns a ring as it was in an epoch or at a time, or with neither as it is.
func (c *Coordinator) At(ctx context.Context, name string, when When) (*ring.Ring, error) {
	now, epoch, err := c.resolve(ctx, name, when)
	if err != nil || epoch == now.Epoch() {
		return now, err
	}
	return look(ctx, c, now, epoch, View[*ring.Ring]{Name: "whole", HoldsRanges: true, Of: func(r *ring.Ring) *ring.Ring { return r }})
}

// Compare returns what a function makes of two epochs; zero is the present one.
// All callers must give the same function, since they share its result.
func Compare[T any](ctx context.Context, c *Coordinator, name string, from, to uint64, of func(from, to *ring.Ring) T) (result T, err error) {
	now, to, err := c.resolve(ctx, name, When{Epoch: to})
	if err != nil {
		return result, err
	}
	if err := checkEpoch(now, from); err != nil {
		return result, err
	}
	job := workqueue.Job{Key: fmt.Sprint("compare ", now.UID(), " ", from, " ", to), Large: true}
	readFrom, readTo := c.reader(now, from), c.reader(now, to)
	return workqueue.Do(ctx, c.gate, job, func(ctx context.Context) (result T, bytes int64, err error) {
		before, err := readFrom(ctx)
		if err != nil {
			return result, 0, err
		}
		after, err := readTo(ctx)
		if err != nil {
			return result, 0, err
		}
		return of(before, after), ringBytes(before) + ringBytes(after), nil
	})
}

// resolve returns a ring's present epoch, and the number of the one that is asked for.
func (c *Coordinator) resolve(ctx context.Context, name string, when When) (now *ring.Ring, epoch uint64, err error) {
	now, err = c.Ring(ctx, name)
	switch {
	case err != nil:
		return nil, 0, err
	case when.Epoch != 0 && !when.At.IsZero():
		return nil, 0, refusal.Invalid.Errorf("give an epoch or a time, not both")
	case when.Epoch != 0:
		return now, when.Epoch, checkEpoch(now, when.Epoch)
	case when.At.IsZero():
		return now, now.Epoch(), nil
	}
	turn, err := c.gate.Enter(ctx, workqueue.Job{})
	if err != nil {
		return nil, 0, err
	}
	defer turn.Release()
	epoch, err = c.store.EpochAt(ctx, now, when.At)
	if err == nil && epoch == 0 {
		err = refusal.NotFound.Errorf("the history of ring %s does not go back to %s", name, when.At.Format(time.RFC3339))
	}
	return now, epoch, err
}

func checkEpoch(now *ring.Ring, epoch uint64) error {
	if epoch > now.Epoch() {
		return refusal.NotFound.Errorf("ring %s has no epoch %d: it is at epoch %d", now.Name(), epoch, now.Epoch())
	}
	return nil
}

// epoch returns a ring as it was. The caller must have a turn for large work.
func (c *Coordinator) epoch(ctx context.Context, now *ring.Ring, epoch uint64) (*ring.Ring, error) {
	if err := checkEpoch(now, epoch); err != nil {
		return nil, err
	}
	return c.reader(now, epoch)(ctx)
}

// reader returns a function that reads an epoch. One for a past epoch does not
// refer to the present one, so that requests which wait while a ring changes do
// not each keep another of its epochs in memory.
func (c *Coordinator) reader(now *ring.Ring, epoch uint64) func(context.Context) (*ring.Ring, error) {
	if epoch == now.Epoch() {
		return func(context.Context) (*ring.Ring, error) { return now, nil }
	}
	name, uid := now.Name(), now.UID()
	return func(ctx context.Context) (*ring.Ring, error) {
		past, err := c.store.Epoch(ctx, name, epoch)
		return past, cmp.Or(c.checkNotDeleted(ctx, name, uid), err)
	}
}

// checkNotDeleted follows every read of a ring's history. History is stored under
// the ring's name. So if the ring was deleted and created again while the request
// waited for its turn, what has been read belongs to another ring.
func (c *Coordinator) checkNotDeleted(ctx context.Context, name, uid string) error {
	if err := c.store.Sync(ctx); err != nil {
		return err
	}
	_, err := c.sameRing(name, uid)
	return err
}

// sameRing returns the mirror's snapshot of a ring, but not of another that has taken its name.
func (c *Coordinator) sameRing(name, uid string) (*ringstore.Snapshot, error) {
	snap, damage := c.store.Lookup(name)
	if damage != nil {
		return nil, damage
	}
	if snap == nil || snap.Ring.UID() != uid {
		return nil, refusal.NotFound.Errorf("ring %s was deleted", name)
	}
	return snap, nil
}
