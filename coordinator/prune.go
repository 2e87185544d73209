package coordinator

import (
	"context"
	"errors"
	"time"

	"github.com/ringward/ringward/ringstore"
)

const (
	pruneEvery = 500 * time.Millisecond
	sweepEvery = 10 * time.Minute
)

// prune bounds every ring's history for as long as the term lasts. It takes one
// ring at a time, and no commit waits for it.
func (c *Coordinator) prune(ctx context.Context, term ringstore.Leadership) {
	// The sum of each ring's epoch and last change's id at its last pruning, by uid.
	pruned := map[string]uint64{}
	var swept time.Time
	ticker := time.NewTicker(pruneEvery)
	defer ticker.Stop()
	for {
		if time.Since(swept) > sweepEvery && c.store.DeleteAbandonedChunks(ctx) == nil {
			swept = time.Now()
		}
		before := pruned
		pruned = map[string]uint64{} // so that deleted rings are forgotten
		for snap := range c.store.Snapshots() {
			uid, mark, keep := snap.Ring.UID(), snap.Ring.Epoch()+snap.LastChange, uint64(c.config.KeepEpochs)
			if mark <= keep {
				continue
			}
			if pruned[uid] = before[uid]; mark-before[uid] <= keep/10 || c.store.Err() != nil {
				continue
			}
			err := c.store.Prune(ctx, term, snap, c.config.KeepEpochs)
			if errors.Is(err, ringstore.ErrStale) {
				continue
			}
			if pruned[uid] = mark; err != nil && ctx.Err() == nil {
				c.log.Warn("cannot prune history", "ring", snap.Ring.Name(), "error", err)
			}
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}
