package ringstore

import (
	"context"
	"errors"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
)

// Deleting a ring takes its leases away without a release, and an exclusive owner
// that is cut off goes on with its keys. So the deletion leaves a mark for as long
// as those leases could last, and a new ring of that name grants none meanwhile.

// markDeleted adds the mark to a ring's deletion, if it needs one, and returns the mark's timer.
func (t *txn) markDeleted(ctx context.Context, snap *Snapshot) (clientv3.LeaseID, error) {
	settings := snap.Ring.Settings()
	if settings.Handoff != ring.Exclusive || snap.Ring.NumNodes() == 0 {
		return clientv3.NoLease, nil
	}
	if len(snap.Leases) == 0 {
		t.when(absent(t.s.prefix + grantKey(t.ring, "")).WithPrefix())
		return clientv3.NoLease, nil
	}
	longest := settings.LeaseTTL
	for _, l := range snap.Leases {
		longest = max(longest, l.TTL)
	}
	return t.markDeletedFor(ctx, time.Duration(longest))
}

// markDeletedFor adds a mark that lasts as long as the longest lease.
func (t *txn) markDeletedFor(ctx context.Context, longest time.Duration) (clientv3.LeaseID, error) {
	timer, err := t.s.grant(ctx, longest)
	if errors.Is(err, refusal.Full) {
		return clientv3.NoLease, nil // deleting must stay a way out of a full store
	}
	if err != nil {
		return clientv3.NoLease, err
	}
	t.putRaw(deletedArea+t.ring, longest.String(), clientv3.WithLease(timer))
	return timer, nil
}

// checkPredecessor refuses a lease on an exclusive ring while the mark of a deleted one of its name lasts.
func (s *Store) checkPredecessor(ctx context.Context, r *ring.Ring) error {
	if r.Settings().Handoff != ring.Exclusive {
		return nil
	}
	found, err := s.get(ctx, deletedArea+r.Name())
	if err != nil || len(found.Kvs) == 0 {
		return err
	}
	return refusal.Locked.Errorf("an earlier ring %s was deleted while its nodes held leases, and they may still be serving: ask again, since those end within %s", r.Name(), found.Kvs[0].Value)
}

// deleteRing adds the deletion of all that is stored of the transaction's ring.
func (t *txn) deleteRing() {
	for _, area := range []string{liveArea, logArea, pastArea} {
		t.delete(area+t.ring+"/", after(area+t.ring+"/"))
	}
}
