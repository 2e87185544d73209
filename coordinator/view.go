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
)

// When picks an epoch by its number or by a time. The zero value is the present.
type When struct {
	Epoch uint64
	At    time.Time
}

// View is something that is worked out from one epoch, such as its list of
// ranges. The coordinator works it out, so that it can wait its turn and be shared.
type View[T any] struct {
	// Name tells the view from all others. Requests with the same name share one result.
	Name string
	// HoldsRanges says that the result grows with the ranges, and not only with the nodes.
	HoldsRanges bool
	Of          func(*ring.Ring) T
}

// Read returns the view of an epoch. The result is shared, and must not be modified.
func (v View[T]) Read(ctx context.Context, c *Coordinator, name string, when When) (T, error) {
	present, epoch, err := c.findEpoch(ctx, name, when)
	if err != nil {
		var none T
		return none, err
	}
	return v.read(ctx, c, present, epoch)
}

// ReadPresent is Read for a caller that has the present epoch already.
func (v View[T]) ReadPresent(ctx context.Context, c *Coordinator, present *ring.Ring) (T, error) {
	return v.read(ctx, c, present, present.Epoch())
}

func (v View[T]) read(ctx context.Context, c *Coordinator, present *ring.Ring, epoch uint64) (T, error) {
	isPast := epoch != present.Epoch() // then it must be rebuilt, and may have been of any size
	job := workqueue.Job{
		Key:   fmt.Sprint("view ", present.UID(), " ", epoch, " ", v.Name),
		Large: isPast || (v.HoldsRanges && hasManyRanges(present)),
	}
	read := c.epochReader(present, epoch)
	return workqueue.Do(ctx, c.limiter, job, func(ctx context.Context) (T, int64, error) {
		r, err := read(ctx)
		if err != nil {
			var none T
			return none, 0, err
		}
		if v.HoldsRanges {
			return v.Of(r), ringBytes(r), nil
		}
		return v.Of(r), nodeBytes(r), nil
	})
}

// ReadAll returns the view of the present epoch of each ring that is shown, and
// the damage of those that cannot be read. Both are sorted by name. It shares
// nothing, since each caller may be shown other rings.
func (v View[T]) ReadAll(ctx context.Context, c *Coordinator, shown func(name string) bool) ([]T, []*Damage, error) {
	rings, damaged, err := c.allRings(ctx)
	if err != nil {
		return nil, nil, err
	}
	damaged = slices.DeleteFunc(damaged, func(damage *Damage) bool { return !shown(damage.Ring) })
	views, err := workqueue.Do(ctx, c.limiter, workqueue.Job{}, func(ctx context.Context) ([]T, int64, error) {
		views := []T{}
		var bytes int64
		for _, r := range rings {
			if ctx.Err() != nil {
				return nil, 0, refusal.Unavailable.Wrap(ctx.Err())
			}
			if shown(r.Name()) {
				views = append(views, v.Of(r))
				bytes += bytesPerRecord + nodeBytes(r)
			}
		}
		return views, bytes, nil
	})
	return views, damaged, err
}

var wholeRing = View[*ring.Ring]{Name: "whole", HoldsRanges: true, Of: func(r *ring.Ring) *ring.Ring { return r }}

// RingAt returns one of a ring's epochs. The present one waits in no queue.
func (c *Coordinator) RingAt(ctx context.Context, name string, when When) (*ring.Ring, error) {
	present, epoch, err := c.findEpoch(ctx, name, when)
	if err != nil {
		return nil, err
	}
	if epoch == present.Epoch() {
		return present, nil
	}
	return wholeRing.read(ctx, c, present, epoch)
}

// Compare returns what a function makes of two epochs. If to is zero, it is the
// present one. All callers must give the same function, since they share its result.
func Compare[T any](ctx context.Context, c *Coordinator, name string, from, to uint64, compare func(from, to *ring.Ring) T) (T, error) {
	var none T
	present, to, err := c.findEpoch(ctx, name, When{Epoch: to})
	if err != nil {
		return none, err
	}
	if err := checkEpochExists(present, from); err != nil {
		return none, err
	}
	job := workqueue.Job{Key: fmt.Sprint("compare ", present.UID(), " ", from, " ", to), Large: true}
	readFrom := c.epochReader(present, from)
	readTo := c.epochReader(present, to)
	return workqueue.Do(ctx, c.limiter, job, func(ctx context.Context) (T, int64, error) {
		before, err := readFrom(ctx)
		if err != nil {
			return none, 0, err
		}
		after, err := readTo(ctx)
		if err != nil {
			return none, 0, err
		}
		return compare(before, after), ringBytes(before) + ringBytes(after), nil
	})
}

// findEpoch returns a ring's present epoch, and the number of the one that is asked for.
func (c *Coordinator) findEpoch(ctx context.Context, name string, when When) (present *ring.Ring, epoch uint64, err error) {
	present, err = c.Ring(ctx, name)
	switch {
	case err != nil:
		return nil, 0, err
	case when.Epoch != 0 && !when.At.IsZero():
		return nil, 0, refusal.Invalid.Errorf("give an epoch or a time, not both")
	case when.Epoch != 0:
		return present, when.Epoch, checkEpochExists(present, when.Epoch)
	case when.At.IsZero():
		return present, present.Epoch(), nil
	}
	turn, err := c.limiter.Enter(ctx, workqueue.Job{})
	if err != nil {
		return nil, 0, err
	}
	defer turn.Release()
	epoch, err = c.store.EpochAt(ctx, present, when.At)
	if err == nil && epoch == 0 {
		err = refusal.NotFound.Errorf("the history of ring %s does not go back to %s", name, when.At.Format(time.RFC3339))
	}
	return present, epoch, err
}

func checkEpochExists(present *ring.Ring, epoch uint64) error {
	if epoch > present.Epoch() {
		return refusal.NotFound.Errorf("ring %s has no epoch %d: it is at epoch %d", present.Name(), epoch, present.Epoch())
	}
	return nil
}

// epochReader returns a function that reads an epoch, to be called once the
// request has its turn. One for a past epoch does not refer to the present one.
// Otherwise, requests that wait while a ring changes would each keep another of
// its epochs in memory.
func (c *Coordinator) epochReader(present *ring.Ring, epoch uint64) func(context.Context) (*ring.Ring, error) {
	if epoch == present.Epoch() {
		return func(context.Context) (*ring.Ring, error) { return present, nil }
	}
	name, uid := present.Name(), present.UID()
	return func(ctx context.Context) (*ring.Ring, error) {
		past, err := c.store.Epoch(ctx, name, epoch)
		return past, cmp.Or(c.checkNotDeleted(ctx, name, uid), err)
	}
}
