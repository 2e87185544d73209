package coordinator

import (
	"context"
	"slices"
	"sort"
	"time"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// At returns a ring as it was in an epoch or at a time, or with neither as it is.
func (c *Coordinator) At(ctx context.Context, name string, epoch uint64, at time.Time) (*ring.Ring, error) {
	now, err := c.Ring(ctx, name)
	switch {
	case err != nil || epoch == 0 && at.IsZero():
		return now, err
	case epoch != 0 && !at.IsZero():
		return nil, refusal.Invalid.Errorf("give an epoch or a time, not both")
	case epoch == 0:
		if epoch, err = c.store.EpochAt(ctx, now, at); err != nil {
			return nil, err
		}
		if epoch == 0 {
			return nil, refusal.NotFound.Errorf("the history of ring %s does not go back to %s", name, at.Format(time.RFC3339))
		}
	}
	return c.epoch(ctx, now, epoch)
}

func (c *Coordinator) epoch(ctx context.Context, now *ring.Ring, epoch uint64) (*ring.Ring, error) {
	switch {
	case epoch == now.Epoch():
		return now, nil
	case epoch > now.Epoch():
		return nil, refusal.NotFound.Errorf("ring %s has no epoch %d: it is at epoch %d", now.Name(), epoch, now.Epoch())
	}
	return c.store.Epoch(ctx, now.Name(), epoch)
}

// History returns at most filter.Limit entries, newest first, and whether there are more.
func (c *Coordinator) History(ctx context.Context, name string, filter change.Filter) (page []change.Entry, more bool, err error) {
	now, err := c.Ring(ctx, name)
	if err != nil {
		return nil, false, err
	}
	from := now.Epoch()
	if !filter.Until.IsZero() {
		if from, err = c.store.EpochAt(ctx, now, filter.Until); err != nil {
			return nil, false, err
		}
	}
	if filter.Before != 0 {
		from = min(from, filter.Before-1)
	}
	page = []change.Entry{}
	for entry, err := range c.store.Entries(ctx, name, from, filter.Limit+1) {
		switch {
		case err != nil || entry.Time.Before(filter.Since):
			return page, false, err
		case filter.Settled && entry.Midway(), filter.Node != "" && !slices.Contains(entry.Nodes, filter.Node):
		case len(page) == filter.Limit:
			return page, true, nil
		default:
			page = append(page, entry)
		}
	}
	return page, false, nil
}

// Tenures returns the owners that a hash has had, newest first. It reads only
// that hash's range from each delta, and builds no ring.
func (c *Coordinator) Tenures(ctx context.Context, now *ring.Ring, hash uint64) ([]change.Tenure, error) {
	tenures := []change.Tenure{}
	for d, err := range c.store.Deltas(ctx, now.Name()) {
		if err != nil {
			return nil, err
		}
		i := sort.Search(len(d.Ranges), func(i int) bool { return d.Ranges[i].Last >= hash })
		if i == len(d.Ranges) || !d.Ranges[i].Contains(hash) || d.Epoch > now.Epoch() {
			continue
		}
		owners := append([]string{}, d.Ranges[i].Readers(d.Phase)...)
		if n := len(tenures); n == 0 && len(owners) > 0 || n > 0 && !slices.Equal(tenures[n-1].Owners, owners) {
			tenures = append(tenures, change.Tenure{Owners: owners, Epoch: d.Epoch, Since: d.Time})
		}
	}
	slices.Reverse(tenures)
	return tenures, nil
}
