package coordinator

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/ringward/ringward/coordinator/workqueue"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// maxPageBytes ends a page of history early. An entry can name ten thousand nodes.
const maxPageBytes = 4 << 20

type historyPage struct {
	entries []change.Entry
	bytes   int64
	more    bool
}

// History returns at most filter.Limit entries, newest first, and whether there are more.
func (c *Coordinator) History(ctx context.Context, name string, filter change.Filter) (entries []change.Entry, more bool, err error) {
	present, err := c.Ring(ctx, name)
	if err != nil {
		return nil, false, err
	}
	job := workqueue.Job{
		Key:   fmt.Sprintf("history %s %d %+v", present.UID(), present.Epoch(), filter),
		Large: filter.Node != "", // it may read all that is kept
	}
	page, err := workqueue.Do(ctx, c.limiter, job, func(ctx context.Context) (historyPage, int64, error) {
		page, err := c.readHistory(ctx, present, filter)
		return page, page.bytes, cmp.Or(c.checkNotDeleted(ctx, name, present.UID()), err)
	})
	return page.entries, page.more, err
}

func (c *Coordinator) readHistory(ctx context.Context, present *ring.Ring, filter change.Filter) (page historyPage, err error) {
	newest := present.Epoch()
	if !filter.Until.IsZero() {
		newest, err = c.store.EpochAt(ctx, present, filter.Until)
		if err != nil {
			return page, err
		}
	}
	if filter.Before != 0 {
		newest = min(newest, filter.Before-1)
	}
	page.entries = []change.Entry{}
	for entry, err := range c.store.Entries(ctx, present.Name(), newest, filter.Since, filter.Node, filter.Limit+1) {
		if err != nil {
			return page, err
		}
		if !passes(filter, entry) {
			continue
		}
		if len(page.entries) == filter.Limit || page.bytes > maxPageBytes {
			page.more = true
			break
		}
		page.entries = append(page.entries, entry)
		page.bytes += entryBytes(entry)
	}
	return page, nil
}

// passes applies the parts of a filter that do not merely say where to start and stop.
func passes(filter change.Filter, entry change.Entry) bool {
	if filter.Settled && entry.Midway() {
		return false
	}
	return filter.Node == "" || slices.Contains(entry.Nodes, filter.Node)
}

// Tenures returns the owners that a hash has had, newest first. They are shared.
func (c *Coordinator) Tenures(ctx context.Context, present *ring.Ring, hash uint64) ([]change.Tenure, error) {
	name, uid, newest := present.Name(), present.UID(), present.Epoch()
	job := workqueue.Job{Key: fmt.Sprint("tenures ", uid, " ", newest, " ", hash), Large: true}
	return workqueue.Do(ctx, c.limiter, job, func(ctx context.Context) ([]change.Tenure, int64, error) {
		tenures, err := c.store.Tenures(ctx, name, newest, hash)
		return tenures, int64(len(tenures)) * bytesPerRecord, cmp.Or(c.checkNotDeleted(ctx, name, uid), err)
	})
}
