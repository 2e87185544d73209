package ringstore

import (
	"context"
	"errors"
	"math"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring/lease"
)

// ErrLeaseEnded means that a lease has expired or been released.
var ErrLeaseEnded = refusal.Gone.Errorf("the lease has ended: ask for a new one")

// Grant gives a node a lease, or ErrStale while it has one. When it returns, the
// mirror is as new as a linearizable read made after the grant.
func (s *Store) Grant(ctx context.Context, snap *Snapshot, node string, claim lease.Claim) (id int64, err error) {
	ttl := snap.Ring.Settings().LeaseTTL
	granted, err := s.grant(ctx, time.Duration(ttl))
	if err != nil {
		return 0, err
	}
	key := leaseKey(snap.Ring.Name(), node)
	t := s.begin(snap.Ring.Name()).sameRing(snap).when(absent(s.prefix + key))
	put(t, key, lease.Lease{TTL: ttl, Claim: claim}, clientv3.WithLease(granted))
	if err := t.apply(ctx); err != nil {
		s.revoke(ctx, granted) // the node was never told of it
		return 0, err
	}
	return int64(granted), nil
}

// grant makes an etcd lease, which may be longer than asked but is never shorter.
func (s *Store) grant(ctx context.Context, ttl time.Duration) (id clientv3.LeaseID, err error) {
	err = s.write(ctx, true, func(ctx context.Context) error {
		granted, err := s.etcd.Grant(ctx, int64(math.Ceil(ttl.Seconds())))
		if err == nil {
			id = granted.ID
		}
		return err
	})
	return id, err
}

// revoke ends a lease that nobody will renew. If that fails, it expires.
func (s *Store) revoke(ctx context.Context, id clientv3.LeaseID) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), memberTimeout)
	defer cancel()
	_, _ = s.etcd.Revoke(ctx, id)
}

// Renew restarts a lease's time. It writes nothing to disk.
func (s *Store) Renew(ctx context.Context, id int64) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if s.embedded == nil {
		return explainLease(s.renewals.renew(ctx, s.etcd, id))
	}
	_, err := s.etcd.KeepAliveOnce(ctx, clientv3.LeaseID(id))
	return explainLease(err)
}

// Report stores what merge makes of a lease's stored report, unless it says not to.
func (s *Store) Report(ctx context.Context, ring, node string, id int64, merge func(lease.Report) (lease.Report, bool)) error {
	for key := leaseKey(ring, node); ; {
		found, err := s.get(ctx, key)
		if err != nil {
			return err
		}
		if len(found.Kvs) == 0 || found.Kvs[0].Lease != id {
			return ErrLeaseEnded
		}
		l, _, err := decode[lease.Lease](ctx, s.at(found.Header.Revision), found.Kvs[0])
		if err != nil {
			return err
		}
		var matters bool
		if l.Report, matters = merge(l.Report); !matters {
			return nil
		}
		t := s.begin(ring).when(clientv3.Compare(clientv3.ModRevision(s.prefix+key), "=", found.Kvs[0].ModRevision))
		put(t, key, l, clientv3.WithIgnoreLease())
		if err := t.apply(ctx); !errors.Is(err, ErrStale) {
			return err
		}
	}
}

// Release ends a lease, and returns once the mirror shows it.
func (s *Store) Release(ctx context.Context, ring, node string, id int64) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if _, err := s.etcd.Revoke(ctx, clientv3.LeaseID(id)); err != nil {
		return explainLease(err)
	}
	for snap := s.Snapshot(ring); snap != nil && snap.Leases[node].ID == id; snap = s.Snapshot(ring) {
		select {
		case <-snap.Superseded():
		case <-ctx.Done():
			return nil // it has ended all the same
		}
	}
	return nil
}

func explainLease(err error) error {
	if errors.Is(err, rpctypes.ErrLeaseNotFound) {
		return ErrLeaseEnded
	}
	return explain(err)
}
