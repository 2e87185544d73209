package coordinator

import (
	"context"
	"errors"
	"time"

	"github.com/ringward/ringward/ringstore"
)

const (
	pruneEvery = 500 * time.Millisecond
	// sweepEvery is how often chunks are deleted that no commit has made part of a value.
	sweepEvery = 10 * time.Minute
)

// prune bounds every ring's history for as long as the leadership lasts. It takes
// one ring at a time, and no commit waits for it.
func (c *Coordinator) prune(ctx context.Context, leadership ringstore.Leadership) {
	var prunedAt map[string]uint64 // by uid, the ring's recordsMade when it was last pruned
	var swept time.Time
	ticker := time.NewTicker(pruneEvery)
	defer ticker.Stop()
	for {
		if time.Since(swept) > sweepEvery {
			if err := c.store.DeleteAbandonedChunks(ctx); err == nil {
				swept = time.Now()
			}
		}
		next := map[string]uint64{} // made afresh, so that deleted rings are forgotten
		for snap := range c.store.Snapshots() {
			if recordsMade(snap) > uint64(c.config.KeepEpochs) {
				uid := snap.Ring.UID()
				next[uid] = c.pruneIfDue(ctx, leadership, snap, prunedAt[uid])
			}
		}
		prunedAt = next
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// recordsMade counts the epochs and the changes that a ring has ever had.
func recordsMade(snap *ringstore.Snapshot) uint64 { return snap.Ring.Epoch() + snap.LastChange }

// pruneIfDue prunes a ring once it has grown by a tenth of what is kept, and returns the new prunedAt.
func (c *Coordinator) pruneIfDue(ctx context.Context, leadership ringstore.Leadership, snap *ringstore.Snapshot, prunedAt uint64) uint64 {
	due := recordsMade(snap)-prunedAt > uint64(c.config.KeepEpochs)/10
	if !due || c.store.Err() != nil {
		return prunedAt
	}
	err := c.store.Prune(ctx, leadership, snap, c.config.KeepEpochs)
	if errors.Is(err, ringstore.ErrStale) {
		return prunedAt
	}
	// Any other failure also counts as a pruning, or it would be logged twice a second.
	if err != nil && ctx.Err() == nil {
		c.log.Warn("cannot prune history", "ring", snap.Ring.Name(), "error", err)
	}
	return recordsMade(snap)
}
