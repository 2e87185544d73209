package coordinator

import (
	"context"
	"encoding/binary"
	"strconv"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/transition"
)

// dutySource is all that nodes' duties are worked out from, as of one snapshot.
type dutySource struct {
	snap      *ringstore.Snapshot
	unsettled ring.Spans
	digest    uint64 // of the epoch, the pace, the repair and unsettled
	// changed is closed once some node's duties may differ. Most reports make a
	// new snapshot and alter nobody's duties, so successive sources can share it.
	changed chan struct{}
}

// dutyCache has a ring's newest dutySource, so that it is made once for all nodes.
type dutyCache struct {
	mu     sync.Mutex
	newest *dutySource
}

// refresh returns the source for the newest state of a snapshot's ring.
func (d *dutyCache) refresh(store *ringstore.Store, snap *ringstore.Snapshot) *dutySource {
	d.mu.Lock()
	defer d.mu.Unlock()
	// Looking under the lock keeps a caller with an old snapshot from setting the cache back.
	if newer := store.Snapshot(snap.Ring.Name()); newer != nil && newer.Ring.UID() == snap.Ring.UID() {
		snap = newer
	}
	old := d.newest
	if old != nil && old.snap == snap {
		return old
	}
	source := &dutySource{snap: snap, unsettled: snap.Unsettled()}
	source.digest = digestOf(snap.Ring, snap.Paced.Through, source.unsettled)
	if order := transition.RepairOrder(snap.LastRepair); order != nil {
		source.digest += order.ID
	}
	switch {
	case old == nil:
		source.changed = make(chan struct{})
	case source.mayDifferFrom(old):
		source.changed = make(chan struct{})
		close(old.changed)
	default:
		source.changed = old.changed
	}
	d.newest = source
	return source
}

func digestOf(r *ring.Ring, pacedThrough uint64, unsettled ring.Spans) uint64 {
	data := binary.LittleEndian.AppendUint64(nil, r.Checksum())
	data = binary.LittleEndian.AppendUint64(data, pacedThrough)
	for _, span := range unsettled {
		data = binary.LittleEndian.AppendUint64(data, span.First)
		data = binary.LittleEndian.AppendUint64(data, span.Last)
	}
	return xxhash.Sum64(data)
}

// mayDifferFrom reports whether waiting renewals should look at their duties again.
// A change that ends without an epoch, such as an aborted join, can alter a node's
// standing. A new change only makes a node expected, which can wait for its next renewal.
func (s *dutySource) mayDifferFrom(old *dutySource) bool {
	changeEnded := len(s.snap.Open) < len(old.snap.Open)
	return s.digest != old.digest || changeEnded
}

// tag stands for a node's duties, as an ETag does for a page.
func (s *dutySource) tag(node string, claim lease.Claim) string {
	standing, _ := s.snap.Standing(node, claim)
	return strconv.FormatUint(s.digest^xxhash.Sum64String(string(standing)), 36)
}

// hasNews reports whether a node has other duties than those that it knows of.
func (s *dutySource) hasNews(node string, claim lease.Claim, renewal Renewal) bool {
	if renewal.Seen == "" {
		return s.snap.Ring.Epoch() > renewal.Report.Ack
	}
	return renewal.Seen != s.tag(node, claim)
}

// answerLease returns a lease's status. If its lists will be long, it first waits
// for room, since one reply can then take a hundred megabytes and seconds to encode.
func (c *Coordinator) answerLease(ctx context.Context, source *dutySource, node string, asked Renewal) (LeaseStatus, error) {
	length := source.listLength(node, asked)
	if length <= longDuties {
		return source.leaseStatus(node, asked)
	}
	kept := c.perRing(source.snap)
	if err := kept.longDuties.Reserve(ctx, int64(length)*bytesPerRange); err != nil {
		return LeaseStatus{}, err
	}
	return kept.duties.refresh(c.store, source.snap).leaseStatus(node, asked)
}

// listLength returns about how many ranges and spans go into a node's lists of duties.
func (s *dutySource) listLength(node string, asked Renewal) int {
	if asked.Seen == s.tag(node, s.snap.Leases[node].Claim) {
		return 0
	}
	return s.snap.Index.Count(node) + len(s.unsettled)
}

func (s *dutySource) leaseStatus(node string, asked Renewal) (LeaseStatus, error) {
	held := s.snap.Leases[node]
	if held.ID != asked.Lease {
		return LeaseStatus{}, ringstore.ErrLeaseEnded
	}
	r := s.snap.Ring
	tag := s.tag(node, held.Claim)
	status := LeaseStatus{
		Lease:     held,
		UID:       r.UID(),
		Tag:       tag,
		Unchanged: tag == asked.Seen,
		Duties:    lease.Duties{Epoch: r.Epoch(), Phase: r.Phase()},
		Pace:      s.snap.Pace(),
	}
	switch {
	case status.Unchanged:
		status.Duties.Standing, _ = s.snap.Standing(node, held.Claim)
	case asked.Brief:
		status.Duties.Standing, status.Duties.Drop = s.snap.Drops(node, held.Claim, s.unsettled)
	default:
		status.Duties = s.snap.Duties(node, held.Claim, s.unsettled)
	}
	status.Duties.Repair = transition.RepairOrder(s.snap.LastRepair)
	return status, nil
}
