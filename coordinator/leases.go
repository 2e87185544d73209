package coordinator

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringstore"
)

// maxLeases leaves room for every member to have a replacement waiting.
const maxLeases = 2 * ring.MaxNodes

// Tenancy is a lease with the duties that come with it.
type Tenancy struct {
	Lease lease.Lease
	UID   string
	// Tag stands for Duties, whose lists are left out if they are Unchanged.
	Tag       string
	Unchanged bool
	Duties    lease.Duties
}

// Grant gives a node a lease, with duties from an epoch that was current after
// the grant. While an earlier lease of the node lasts, it waits for at most wait.
func (c *Coordinator) Grant(ctx context.Context, name, node string, claim lease.Claim, wait time.Duration) (Tenancy, error) {
	var id int64
	deadline := time.Now().Add(wait)
	err := c.write(ctx, name, func(snap *ringstore.Snapshot) (err error) {
		if err := c.mayGrant(snap, node, claim); err != nil {
			return err
		}
		free := func(snap *ringstore.Snapshot) bool { return snap.Leases[node].ID == 0 }
		if snap, err = c.await(ctx, snap, time.Until(deadline), free); err != nil {
			return err
		}
		if !free(snap) {
			return stillHeld(node, snap.Leases[node])
		}
		id, err = c.store.Grant(ctx, snap, node, claim)
		return err
	})
	if err != nil {
		return Tenancy{}, err
	}
	snap, err := c.mirrored(name)
	if err != nil {
		return Tenancy{}, err
	}
	return c.desk(snap).post(c.store, snap).tenancy(node, Renewal{Lease: id})
}

func stillHeld(node string, l lease.Lease) error {
	if l.Lapsed {
		return refusal.Locked.Errorf("node %q did not release its last lease, and may still be serving under it: ask again, since that lease ends within %s unless it is renewed", node, l.TTL)
	}
	return refusal.Locked.Errorf("node %q still holds a lease: stop the other process of that id, or wait for its lease of %s to run out", node, l.TTL)
}

func (c *Coordinator) mayGrant(snap *ringstore.Snapshot, node string, claim lease.Claim) error {
	if err := snap.CheckClaim(node, claim); err != nil {
		return err
	}
	settings := snap.Ring.Settings()
	if _, member := snap.Ring.Node(node); !member && len(snap.Leases) >= maxLeases {
		return refusal.Limit.Errorf("ring %s has %d leases, which is the limit: stop the nodes that are not members", snap.Ring.Name(), maxLeases)
	}
	if snap.Ring.Held() != 0 && settings.Handoff == ring.Exclusive && time.Since(c.store.UninterruptedSince()) < time.Duration(settings.LeaseTTL) {
		return refusal.Unavailable.Errorf("ring %s was restored, and grants no lease until those from before have run out: try again within %s", snap.Ring.Name(), settings.LeaseTTL)
	}
	return nil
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
func (c *Coordinator) Renew(ctx context.Context, name, node string, renewal Renewal) (Tenancy, error) {
	snap, err := c.holding(ctx, name, node, renewal)
	if err == nil {
		err = c.store.Renew(ctx, name, node, renewal.Lease)
	}
	if err != nil {
		return Tenancy{}, err
	}
	held := snap.Leases[node]
	// The reply must leave time for two more renewals before the lease ends.
	timeout := time.NewTimer(min(renewal.Wait, time.Duration(held.TTL)/3))
	defer timeout.Stop()
	merge := func(stored lease.Report) (lease.Report, bool) { return snap.Merge(node, stored, renewal.Report) }
	if _, matters := merge(held.Report); matters {
		// On a full store the lease is renewed all the same, or the node would stop
		// serving. Its next renewal brings the report again.
		if err := c.store.Report(ctx, name, node, renewal.Lease, merge); err != nil && !errors.Is(err, refusal.Full) {
			return Tenancy{}, err
		}
	}
	d := c.desk(snap)
	for waiting := renewal.Wait > 0; ; {
		b := d.post(c.store, snap)
		news := renewal.Seen != b.tag(node, held.Claim)
		if renewal.Seen == "" {
			news = b.snap.Ring.Epoch() > renewal.Report.Ack
		}
		if news || !waiting {
			return b.tenancy(node, renewal)
		}
		select {
		case <-b.replaced:
		case <-timeout.C:
			waiting = false
		case <-ctx.Done():
			waiting = false
		}
	}
}

// holding returns a snapshot in which the node holds the lease and its report makes sense.
func (c *Coordinator) holding(ctx context.Context, name, node string, renewal Renewal) (*ringstore.Snapshot, error) {
	snap, err := c.snapshot(ctx, name)
	if err != nil {
		return nil, err
	}
	if held, ok := snap.Leases[node]; !ok || held.ID != renewal.Lease {
		return nil, ringstore.ErrLeaseEnded
	}
	return snap, snap.CheckReport(renewal.Report)
}

// Release ends a lease. The node must have stopped serving.
func (c *Coordinator) Release(ctx context.Context, name, node string, id int64) error {
	if _, err := c.holding(ctx, name, node, Renewal{Lease: id}); err != nil {
		return err
	}
	return c.store.Release(ctx, name, node, id)
}

func (b *board) tag(node string, claim lease.Claim) string {
	standing, _ := b.snap.Standing(node, claim)
	return strconv.FormatUint(b.digest^xxhash.Sum64String(string(standing)), 36)
}

func (b *board) tenancy(node string, asked Renewal) (Tenancy, error) {
	held, r := b.snap.Leases[node], b.snap.Ring
	if held.ID != asked.Lease {
		return Tenancy{}, ringstore.ErrLeaseEnded
	}
	t := Tenancy{Lease: held, UID: r.UID(), Tag: b.tag(node, held.Claim)}
	t.Unchanged, t.Duties = t.Tag == asked.Seen, lease.Duties{Epoch: r.Epoch(), Phase: r.Phase()}
	switch {
	case t.Unchanged:
		t.Duties.Standing, _ = b.snap.Standing(node, held.Claim)
	case asked.Brief:
		t.Duties.Standing, t.Duties.Drop = b.snap.Drops(node, held.Claim, b.unsettled)
	default:
		t.Duties = b.snap.Duties(node, held.Claim, b.unsettled)
	}
	return t, nil
}
