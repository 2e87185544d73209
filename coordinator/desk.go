package coordinator

import (
	"encoding/binary"
	"sync"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"github.com/ringward/ringward/coordinator/workqueue"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringstore"
)

// desk is what this coordinator's requests for one ring share, so that a
// thousand of them do not each do the same work.
type desk struct {
	// turn is held while a change is numbered and stored.
	turn *workqueue.Queue
	// needless remembers, under turn, the last request that had nothing to do,
	// so that a health checker that repeats itself stores nothing.
	needless change.Status
	// held is why this coordinator, as leader, last left an overload alone.
	held atomic.Pointer[string]

	mu    sync.Mutex
	board *board

	explained atomic.Pointer[explanation]
	trial     *trial // under the coordinator's mu
}

// board is what nodes' duties are worked out from. A new one is put up only
// when some node's duties may differ, which most reports do not bring about.
type board struct {
	snap      *ringstore.Snapshot
	unsettled ring.Spans
	digest    uint64 // of the epoch and unsettled
	replaced  chan struct{}
}

// desk returns a ring's desk, which lasts until the ring is deleted.
func (c *Coordinator) desk(snap *ringstore.Snapshot) *desk {
	c.mu.Lock()
	defer c.mu.Unlock()
	name, uid := snap.Ring.Name(), snap.Ring.UID()
	d := c.desks[uid]
	if d != nil {
		return d
	}
	d = &desk{turn: workqueue.NewQueue(1)}
	if c.life.Err() != nil {
		return d
	}
	c.desks[uid] = d
	c.tasks.Go(func() {
		for ; snap != nil && snap.Ring.UID() == uid; snap = c.store.Snapshot(name) {
			if last := d.explained.Load(); last != nil && last.snap != snap {
				d.explained.CompareAndSwap(last, nil) // or it would keep an old epoch in memory
			}
			if snap.Ring.Settings().Leased() {
				d.post(c.store, snap)
			}
			select {
			case <-snap.Superseded():
			case <-c.life.Done():
				return
			}
		}
		c.mu.Lock()
		delete(c.desks, uid)
		c.mu.Unlock()
	})
	return d
}

// post returns the board for the newest state of a snapshot's ring.
func (d *desk) post(store *ringstore.Store, snap *ringstore.Snapshot) *board {
	d.mu.Lock()
	defer d.mu.Unlock()
	if newest := store.Snapshot(snap.Ring.Name()); newest != nil && newest.Ring.UID() == snap.Ring.UID() {
		snap = newest
	}
	old := d.board
	if old != nil && old.snap == snap {
		return old
	}
	b := &board{snap: snap, unsettled: snap.Unsettled()}
	text := binary.LittleEndian.AppendUint64(nil, snap.Ring.Checksum())
	for _, span := range b.unsettled {
		text = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(text, span.First), span.Last)
	}
	b.digest = xxhash.Sum64(text)
	// Changes that end without an epoch can alter a node's standing. New ones
	// only make it expected, which can wait for its next renewal.
	if old != nil && old.digest == b.digest && len(snap.Open) >= len(old.snap.Open) {
		b.replaced = old.replaced
	} else if b.replaced = make(chan struct{}); old != nil {
		close(old.replaced)
	}
	d.board = b
	return b
}
