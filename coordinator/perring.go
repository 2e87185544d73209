package coordinator

import (
	"sync/atomic"
	"time"

	"github.com/ringward/ringward/coordinator/workqueue"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringstore"
)

// perRing is what this coordinator's requests for one ring share, so that a
// thousand of them do not each do the same work. None of it is stored.
type perRing struct {
	// submissions lets one change at a time be numbered and stored. Changes that
	// raced would all take the same id, and all but one would have to start again.
	submissions *workqueue.Queue
	// lastNoOp is the last change that had nothing to do. Only the holder of the
	// turn in submissions may use it.
	lastNoOp change.Status

	duties     dutyCache
	longDuties *workqueue.DutyQueue
	statuses   atomic.Pointer[cachedStatuses]
	reports    reportCache
	arrivals   arrivals
	trial      *trialPlacement // guarded by the coordinator's mu
	// whyNotRebalanced is why this coordinator, as leader, last left an overload alone.
	whyNotRebalanced atomic.Pointer[string]
}

// perRing returns what requests share for a snapshot's ring. It lasts until the ring is deleted.
func (c *Coordinator) perRing(snap *ringstore.Snapshot) *perRing { return c.perRingOf(snap.Ring) }

func (c *Coordinator) perRingOf(r *ring.Ring) *perRing {
	c.mu.Lock()
	defer c.mu.Unlock()
	name, uid := r.Name(), r.UID()
	if kept, ok := c.rings[uid]; ok {
		return kept
	}
	kept := &perRing{submissions: workqueue.NewQueue(1), longDuties: workqueue.NewDutyQueue()}
	if c.life.Err() != nil {
		return kept
	}
	c.rings[uid] = kept
	c.tasks.Go(func() {
		c.keepUpToDate(kept, name, uid)
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.rings, uid)
	})
	return kept
}

// keepUpToDate follows a ring until it is deleted or the coordinator closes.
func (c *Coordinator) keepUpToDate(kept *perRing, name, uid string) {
	for {
		snap := c.store.Snapshot(name)
		if snap == nil || snap.Ring.UID() != uid {
			return
		}
		if cached := kept.statuses.Load(); cached != nil && cached.snap != snap {
			kept.statuses.CompareAndSwap(cached, nil) // or it would keep an old epoch in memory
		}
		kept.reports.forgetOthersThan(snap.Ring)
		kept.arrivals.due(snap.Ring, time.Now()) // notes when the epoch came
		if snap.Ring.Settings().Leased() {
			kept.duties.refresh(c.store, snap) // wakes the renewals that wait for new duties
		}
		select {
		case <-snap.Superseded():
		case <-c.life.Done():
			return
		}
	}
}
