package ringstore

import (
	"context"
	"errors"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring/lease"
)

// etcd can revoke a timer that was just renewed, while the node goes on serving.
// So a node's lease is two keys, and lasts for as long as either does:
//
//	lease key  grant key  the lease
//	yes        yes        is held
//	no         yes        has lapsed: etcd has dropped its timer, and a renewal reinstates it
//	no         no         has ended
//
// The lease key is attached to a timer, and the grant key to nothing. So it is
// never etcd that ends a lease, but the holder's release or a coordinator (see lapses.go).

// ErrLeaseEnded means that a lease has run out or been released.
var ErrLeaseEnded = refusal.Gone.Errorf("the lease has ended: ask for a new one")

// Grant gives a node a lease, or ErrStale while it has one. When it returns, the
// mirror is as new as a linearizable read made after the grant.
func (s *Store) Grant(ctx context.Context, snap *Snapshot, node string, claim lease.Claim) (id int64, err error) {
	if err := s.checkNoDeletedOwners(ctx, snap.Ring); err != nil {
		return 0, err
	}
	name := snap.Ring.Name()
	l := lease.Lease{TTL: snap.Ring.Settings().LeaseTTL, Claim: claim}
	timer, err := s.startTimer(ctx, time.Duration(l.TTL))
	if err != nil {
		return 0, err
	}
	l.ID = int64(timer)
	var neitherKey leaseKeys
	t := s.begin(name).sameRing(snap).sameLease(node, neitherKey)
	t.putLease(node, l, timer)
	if err := t.apply(ctx); err != nil {
		if !errors.Is(err, ErrStale) {
			s.withdraw(ctx, name, node, timer)
		}
		s.revokeTimer(ctx, timer)
		return 0, err
	}
	return l.ID, nil
}

// withdraw ends a lease whose grant has failed, but may have been stored all the
// same. The node never hears of it. If withdrawing fails too, the lease runs out.
func (s *Store) withdraw(ctx context.Context, ring, node string, timer clientv3.LeaseID) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), briefTimeout)
	defer cancel()
	t := s.begin(ring).when(s.attachedTo(leaseKey(ring, node), timer))
	t.deleteLease(node)
	_ = t.applyDeletes(ctx)
}

// Renew restarts a lease's time. It writes nothing to disk, unless it has to put
// back a lease that etcd has dropped and that has not ended.
func (s *Store) Renew(ctx context.Context, ring, node string, id int64) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return s.withLease(ring, node, id, func(snap *Snapshot) error {
		if snap.Leases[node].Lapsed {
			return s.reinstate(ctx, snap, node)
		}
		err := s.restartTimer(ctx, snap, node)
		if !errors.Is(err, ErrLeaseEnded) {
			return err
		}
		// The timer is gone, and the mirror is about to show what became of the lease.
		select {
		case <-snap.Superseded():
			return ErrStale
		case <-ctx.Done():
			return explain(ctx.Err())
		}
	})
}

// withLease calls attempt with the newest snapshot, and again after each ErrStale.
// It returns ErrLeaseEnded once the node does not hold that lease.
func (s *Store) withLease(ring, node string, id int64, attempt func(*Snapshot) error) error {
	for {
		snap := s.Snapshot(ring)
		if snap == nil || id == 0 || snap.Leases[node].ID != id {
			return ErrLeaseEnded
		}
		if err := attempt(snap); !errors.Is(err, ErrStale) {
			return err
		}
	}
}

// restartTimer returns nil only if the lease key still existed when it was
// called, which is what transition.Lapse relies on.
func (s *Store) restartTimer(ctx context.Context, snap *Snapshot, node string) error {
	keys := snap.leaseKeys[node]
	if s.onlyWriter {
		keys.renewed.setToNow()
		return s.keepAlive(ctx, keys.timer)
	}
	if err := s.keepAlive(ctx, keys.timer); err != nil {
		return err
	}
	// An etcd leader that was replaced without noticing renews a timer that its
	// successor has revoked. A read needs a quorum, and so shows the truth.
	found, err := s.get(ctx, leaseKey(snap.Ring.Name(), node))
	if err != nil {
		return err
	}
	if len(found.Kvs) == 0 || found.Kvs[0].Lease != int64(keys.timer) {
		return ErrLeaseEnded
	}
	return nil
}

// reinstate gives a lapsed lease a new timer. It writes the grant key again, so a
// coordinator that is about to end the lease fails to.
//
// It works on a full embedded store. That grants no new lease, so a timer that a
// paused leader has revoked would otherwise stop the node until there is room.
func (s *Store) reinstate(ctx context.Context, snap *Snapshot, node string) error {
	l := snap.Leases[node]
	timer, err := s.startTimerEvenIfFull(ctx, time.Duration(l.TTL))
	if err != nil {
		return err
	}
	t := s.begin(snap.Ring.Name()).sameLease(node, snap.leaseKeys[node])
	t.evenIfFull = true
	t.putLease(node, l, timer)
	if err := t.apply(ctx); err != nil {
		s.revokeTimer(ctx, timer)
		return err
	}
	return nil
}

// Report stores what merge makes of a lease's stored report, unless it says not to.
func (s *Store) Report(ctx context.Context, ring, node string, id int64, merge func(lease.Report) (lease.Report, bool)) error {
	key := leaseKey(ring, node)
	for {
		found, err := s.get(ctx, key)
		if err != nil {
			return err
		}
		if len(found.Kvs) == 0 {
			// The lease has lapsed or ended since it was renewed.
			if err := s.Renew(ctx, ring, node, id); err != nil {
				return err
			}
			continue
		}
		l, err := decodeLease(ctx, s.readerAt(found.Header.Revision), found.Kvs[0])
		if err != nil {
			return err
		}
		if l.ID != id {
			return ErrLeaseEnded
		}
		merged, worthStoring := merge(l.Report)
		if !worthStoring {
			return nil
		}
		l.Report = merged
		t := s.begin(ring).when(s.writtenAt(key, found.Kvs[0].ModRevision))
		put(t, key, l, clientv3.WithIgnoreLease())
		if err := t.apply(ctx); !errors.Is(err, ErrStale) {
			return err
		}
	}
}

// Release ends a lease at once, lapsed or not, and returns once the mirror shows it.
func (s *Store) Release(ctx context.Context, ring, node string, id int64) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return s.withLease(ring, node, id, func(snap *Snapshot) error {
		keys := snap.leaseKeys[node]
		t := s.begin(ring).sameLease(node, keys)
		t.deleteLease(node)
		if err := t.applyDeletes(ctx); err != nil {
			return err
		}
		if keys.hasTimer() {
			s.revokeTimer(ctx, keys.timer)
		}
		return nil
	})
}

// attachedTo requires a key to have a timer. That of an absent key is NoLease.
func (s *Store) attachedTo(key string, timer clientv3.LeaseID) clientv3.Cmp {
	return clientv3.Compare(clientv3.LeaseValue(s.prefix+key), "=", timer)
}

// sameLease requires a node's two keys to be as they were seen, but for its report.
func (t *txn) sameLease(node string, keys leaseKeys) *txn {
	return t.when(
		t.s.attachedTo(leaseKey(t.ring, node), keys.timer),
		t.s.writtenAt(grantKey(t.ring, node), keys.grantRevision),
	)
}

func (t *txn) putLease(node string, l lease.Lease, timer clientv3.LeaseID) {
	t.putGrant(node, l)
	put(t, leaseKey(t.ring, node), l, clientv3.WithLease(timer))
}

func (t *txn) putGrant(node string, l lease.Lease) {
	l.Report = lease.Report{}
	put(t, grantKey(t.ring, node), l)
}

func (t *txn) deleteLease(node string) {
	for _, key := range []string{grantKey(t.ring, node), leaseKey(t.ring, node)} {
		t.deleteRaw(key, keyAfter(key))
	}
}
