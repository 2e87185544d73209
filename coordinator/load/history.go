package load

import (
	"context"
	"sync"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ringstore"
)

const (
	// maxHistoryBytes is how many bytes of reports a coordinator may have written
	// that etcd has not compacted.
	maxHistoryBytes = 64 << 20
	// writeOverhead is what a write takes beside its value: the key, the key
	// again when it is deleted, and etcd's own bookkeeping.
	writeOverhead = 512
	// maxBatches is about how many batches a full history is counted in.
	maxBatches = 64
)

// history counts what this coordinator's reports take in etcd. etcd keeps every
// value that was ever written until it is compacted, so without a limit reports
// could fill an etcd that nobody compacts. It is safe for concurrent use.
type history struct {
	mu    sync.Mutex
	limit int
	bytes int
	// batches are oldest first. Counting writes in batches keeps the list short.
	batches []batch
}

type batch struct {
	bytes        int
	lastRevision int64
}

// add counts a write.
func (h *history) add(bytes int, revision int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.batches) == 0 || h.batches[len(h.batches)-1].bytes >= h.limit/maxBatches {
		h.batches = append(h.batches, batch{})
	}
	newest := &h.batches[len(h.batches)-1]
	newest.bytes += bytes
	newest.lastRevision = max(newest.lastRevision, revision)
	h.bytes += bytes
}

// checkRoom refuses a write that would pass the limit. It first takes off the
// batches that etcd has compacted.
func (h *history) checkRoom(ctx context.Context, store *ringstore.Store, bytes int) error {
	for {
		oldest, full := h.oldestIfFull(bytes)
		if !full {
			return nil
		}
		kept, err := store.HasRevision(ctx, oldest.lastRevision)
		if err != nil {
			return err
		}
		if kept {
			return refusal.Limit.Errorf("load reports have filled the %d MiB that they may take of etcd's history: "+
				"compact etcd, best with its --auto-compaction-retention=1h", h.limit>>20)
		}
		h.forget(oldest)
	}
}

// oldestIfFull returns the oldest batch if a write of this size does not fit.
func (h *history) oldestIfFull(bytes int) (oldest batch, full bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.bytes+bytes <= h.limit || len(h.batches) == 0 {
		return batch{}, false
	}
	return h.batches[0], true
}

// forget takes off the oldest batch, unless another call has done so or added to it.
func (h *history) forget(oldest batch) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.batches) > 0 && h.batches[0] == oldest {
		h.batches = h.batches[1:]
		h.bytes -= oldest.bytes
	}
}
