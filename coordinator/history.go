package coordinator

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sort"

	"github.com/ringward/ringward/coordinator/workqueue"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// maxPageBytes ends a page of history early. An entry can name ten thousand nodes.
const maxPageBytes = 4 << 20

type historyPage struct {
	entries []change.Entry
	more    bool
}

// History returns at most filter.Limit entries, newest first, and whether there are more.
func (c *Coordinator) History(ctx context.Context, name string, filter change.Filter) (entries []change.Entry, more bool, err error) {
	now, err := c.Ring(ctx, name)
	if err != nil {
		return nil, false, err
	}
	job := workqueue.Job{
		Key:   fmt.Sprintf("history %s %d %+v", now.UID(), now.Epoch(), filter),
		Large: filter.Node != "", // it may read all that is kept
	}
	page, err := workqueue.Do(ctx, c.gate, job, func(ctx context.Context) (historyPage, int64, error) {
		page, bytes, err := c.history(ctx, now, filter)
		return page, bytes, cmp.Or(c.checkNotDeleted(ctx, name, now.UID()), err)
	})
	return page.entries, page.more, err
}

func (c *Coordinator) history(ctx context.Context, now *ring.Ring, filter change.Filter) (page historyPage, bytes int64, err error) {
	from := now.Epoch()
	if !filter.Until.IsZero() {
		if from, err = c.store.EpochAt(ctx, now, filter.Until); err != nil {
			return page, 0, err
		}
	}
	if filter.Before != 0 {
		from = min(from, filter.Before-1)
	}
	page.entries = []change.Entry{}
	for entry, err := range c.store.Entries(ctx, now.Name(), from, filter.Since, filter.Limit+1) {
		switch {
		case err != nil:
			return page, bytes, err
		case filter.Settled && entry.Midway(), filter.Node != "" && !slices.Contains(entry.Nodes, filter.Node):
		case len(page.entries) == filter.Limit || bytes > maxPageBytes:
			page.more = true
			return page, bytes, nil
		default:
			page.entries = append(page.entries, entry)
			bytes += entryBytes(entry)
		}
	}
	return page, bytes, nil
}

func entryBytes(entry change.Entry) int64 {
	bytes := bytesPerRecord
	for _, id := range entry.Nodes {
		bytes += len(id) + 16
	}
	for _, cause := range entry.Changes {
		bytes += len(cause.Summary) + len(cause.Reason)
	}
	return int64(bytes)
}

// Tenures returns the owners that a hash has had, newest first. They are shared.
func (c *Coordinator) Tenures(ctx context.Context, now *ring.Ring, hash uint64) ([]change.Tenure, error) {
	job := workqueue.Job{Key: fmt.Sprint("tenures ", now.UID(), " ", now.Epoch(), " ", hash), Large: true}
	name, uid, newest := now.Name(), now.UID(), now.Epoch()
	return workqueue.Do(ctx, c.gate, job, func(ctx context.Context) ([]change.Tenure, int64, error) {
		tenures, err := c.tenures(ctx, name, newest, hash)
		return tenures, int64(len(tenures)) * bytesPerRecord, cmp.Or(c.checkNotDeleted(ctx, name, uid), err)
	})
}

// tenures reads only the hash's range from each delta, and builds no ring.
func (c *Coordinator) tenures(ctx context.Context, name string, newest, hash uint64) ([]change.Tenure, error) {
	tenures := []change.Tenure{}
	for d, err := range c.store.Deltas(ctx, name) {
		if err != nil {
			return nil, err
		}
		i := sort.Search(len(d.Ranges), func(i int) bool { return d.Ranges[i].Last >= hash })
		if i == len(d.Ranges) || !d.Ranges[i].Contains(hash) || d.Epoch > newest {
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
