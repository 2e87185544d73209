package coordinator

import (
	"context"
	"errors"
	"time"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringstore"
)

// maxLeases leaves room for every member to have a replacement waiting.
const maxLeases = 2 * ring.MaxNodes

// LeaseStatus answers a grant or a renewal: the lease, and the node's duties.
type LeaseStatus struct {
	Lease lease.Lease
	UID   string // the ring's
	// Tag stands for Duties. The node sends it back as Renewal.Seen.
	Tag string
	// Unchanged says that the node has these duties already, so their lists are left out.
	Unchanged bool
	Duties    lease.Duties
	Pace      ring.Pace
}

// Grant gives a node a lease, with duties from an epoch that was current after
// the grant. While an earlier lease of the node lasts, it waits for at most wait.
func (c *Coordinator) Grant(ctx context.Context, name, node string, claim lease.Claim, wait time.Duration) (LeaseStatus, error) {
	deadline := time.Now().Add(wait)
	holdsNone := func(snap *ringstore.Snapshot) bool { return snap.Leases[node].ID == 0 }
	var id int64
	err := c.retryIfStale(ctx, name, func(snap *ringstore.Snapshot) error {
		if err := c.checkGrant(snap, node, claim); err != nil {
			return err
		}
		snap, err := c.await(ctx, snap, time.Until(deadline), holdsNone)
		if err != nil {
			return err
		}
		if !holdsNone(snap) {
			return stillHeld(node, snap.Leases[node])
		}
		id, err = c.store.Grant(ctx, snap, node, snap.CompleteClaim(claim))
		return err
	})
	if err != nil {
		return LeaseStatus{}, err
	}
	snap, err := c.localSnapshot(name)
	if err != nil {
		return LeaseStatus{}, err
	}
	return c.answerLease(ctx, c.perRing(snap).duties.refresh(c.store, snap), node, Renewal{Lease: id})
}

func stillHeld(node string, l lease.Lease) error {
	if l.Lapsed {
		return refusal.Locked.Errorf("node %q did not release its last lease, and may still be serving under it: ask again, since that lease ends within %s unless it is renewed", node, l.TTL)
	}
	return refusal.Locked.Errorf("node %q still holds a lease: stop the other process of that id, or wait for its lease of %s to run out", node, l.TTL)
}

func (c *Coordinator) checkGrant(snap *ringstore.Snapshot, node string, claim lease.Claim) error {
	if err := snap.CheckClaim(node, claim); err != nil {
		return err
	}
	if _, member := snap.Ring.Node(node); !member && len(snap.Leases) >= maxLeases {
		return refusal.Limit.Errorf("ring %s has %d leases, which is the limit: stop the nodes that are not members", snap.Ring.Name(), maxLeases)
	}
	if c.leasesFromBeforeRestoreMayLast(snap.Ring) {
		return refusal.Unavailable.Errorf("ring %s was restored, and grants no lease until those from before have run out: try again within %s", snap.Ring.Name(), snap.Ring.Settings().LeaseTTL)
	}
	return nil
}

// leasesFromBeforeRestoreMayLast reports whether an exclusive ring's old owner may
// still be serving under a lease of which the restored store knows nothing.
func (c *Coordinator) leasesFromBeforeRestoreMayLast(r *ring.Ring) bool {
	settings := r.Settings()
	restored := r.Held() != 0
	return restored && settings.Handoff == ring.Exclusive && time.Since(c.store.UninterruptedSince()) < time.Duration(settings.LeaseTTL)
}

// Renewal keeps a lease and reports under it.
type Renewal struct {
	Lease  int64
	Report lease.Report
	// Seen is the tag of the duties that the node has. Without one, a node has
	// the duties of the epoch that it has acknowledged.
	Seen string
	// Wait is how long to hold the reply while there are no other duties.
	Wait time.Duration
	// Brief leaves out what to serve, clear and copy, which follows from the ring.
	Brief bool
}

// Renew renews a lease, stores its report, and answers the node's duties.
func (c *Coordinator) Renew(ctx context.Context, name, node string, renewal Renewal) (LeaseStatus, error) {
	snap, err := c.snapshotWithLease(ctx, name, node, renewal.Lease)
	if err != nil {
		return LeaseStatus{}, err
	}
	if err := snap.CheckReport(renewal.Report); err != nil {
		return LeaseStatus{}, err
	}
	if err := c.store.Renew(ctx, name, node, renewal.Lease); err != nil {
		return LeaseStatus{}, err
	}
	held := snap.Leases[node]
	// The reply must leave time for two more renewals before the lease ends.
	timeout := time.NewTimer(min(renewal.Wait, time.Duration(held.TTL)/3))
	defer timeout.Stop()
	if err := c.storeReport(ctx, snap, node, renewal); err != nil {
		return LeaseStatus{}, err
	}

	duties := &c.perRing(snap).duties
	mayWait := renewal.Wait > 0
	for {
		source := duties.refresh(c.store, snap)
		if !mayWait || source.hasNews(node, held.Claim, renewal) {
			return c.answerLease(ctx, source, node, renewal)
		}
		select {
		case <-source.changed:
		case <-timeout.C:
			mayWait = false
		case <-ctx.Done():
			mayWait = false
		}
	}
}

// storeReport writes a renewal's report to etcd, unless nothing could be waiting for it.
func (c *Coordinator) storeReport(ctx context.Context, snap *ringstore.Snapshot, node string, renewal Renewal) error {
	renewal.Report.Advanced = time.Now().UnixMilli() // it is kept only if the counts have risen
	var before, after *lease.Unserved                // as of the last merge, which is the one that was stored
	merge := func(stored lease.Report) (lease.Report, bool) {
		merged, matters := snap.MergeReport(node, stored, renewal.Report)
		before, after = stored.Unserved, merged.Unserved
		return merged, matters
	}
	if _, matters := merge(snap.Leases[node].Report); !matters {
		return nil
	}
	err := c.store.Report(ctx, snap.Ring.Name(), node, renewal.Lease, merge)
	if err == nil {
		c.logUnserved(snap.Ring, node, before, after)
	}
	if errors.Is(err, refusal.Full) {
		// The renewal must succeed all the same, or the node would stop serving.
		// Its next renewal brings the report again.
		return nil
	}
	return err
}

// Release ends a lease. The node must have stopped serving.
func (c *Coordinator) Release(ctx context.Context, name, node string, id int64) error {
	if _, err := c.snapshotWithLease(ctx, name, node, id); err != nil {
		return err
	}
	return c.store.Release(ctx, name, node, id)
}

// snapshotWithLease returns a current snapshot, provided that the node holds this lease in it.
func (c *Coordinator) snapshotWithLease(ctx context.Context, name, node string, id int64) (*ringstore.Snapshot, error) {
	snap, err := c.snapshot(ctx, name)
	if err != nil {
		return nil, err
	}
	if held, ok := snap.Leases[node]; !ok || held.ID != id {
		return nil, ringstore.ErrLeaseEnded
	}
	return snap, nil
}
