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
// that is cut off goes on with its keys. So the deletion leaves a key under
// deleted/ for as long as those leases could last, and a new ring of that name
// grants none meanwhile.

// Delete removes a ring with its history, or returns ErrStale if the snapshot is out of date.
func (s *Store) Delete(ctx context.Context, snap *Snapshot) error {
	name, settings := snap.Ring.Name(), snap.Ring.Settings()
	t := s.begin(name).sameHead(snap).sameLastChange(snap)
	mayHaveOwners := settings.Handoff == ring.Exclusive && snap.Ring.NumNodes() > 0
	if !mayHaveOwners {
		return t.applyRingDeletion(ctx, 0)
	}
	if len(snap.Leases) == 0 {
		t.when(absent(s.prefix + grantKey(name, "")).WithPrefix()) // nor has any been granted since
		return t.applyRingDeletion(ctx, 0)
	}
	longest := settings.LeaseTTL
	for _, l := range snap.Leases {
		longest = max(longest, l.TTL)
	}
	return t.applyRingDeletion(ctx, time.Duration(longest))
}

// DeleteDamaged removes a damaged ring with its history. It returns ErrStale if
// the ring's head has been written since the damage was seen.
func (s *Store) DeleteDamaged(ctx context.Context, damage *Damage) error {
	// The ring may be exclusive, with owners that are still at work.
	longest, err := s.longestStoredLease(ctx, damage.Ring)
	if err != nil {
		return err
	}
	headWritten := clientv3.ModRevision(s.prefix + liveKey(damage.Ring, headLeaf))
	t := s.begin(damage.Ring).when(clientv3.Compare(headWritten, "<", damage.revision+1))
	return t.applyRingDeletion(ctx, longest)
}

// longestStoredLease returns the longest ttl among a ring's leases that can be
// decoded. Each lease has two keys, so one that is damaged hides none.
func (s *Store) longestStoredLease(ctx context.Context, name string) (time.Duration, error) {
	var longest time.Duration
	r := s.newReader()
	for _, prefix := range []string{leaseKey(name, ""), grantKey(name, "")} {
		for kv, err := range r.keysWithPrefix(ctx, prefix) {
			if err != nil {
				return 0, err
			}
			l, err := decodeLease(ctx, r, kv)
			if isEtcdFailure(err) {
				return 0, err
			}
			longest = max(longest, time.Duration(l.TTL))
		}
	}
	return longest, nil
}

// applyRingDeletion deletes all that is stored of the transaction's ring.
// leasesLast is how long its owners may go on serving, or zero if it has none.
func (t *txn) applyRingDeletion(ctx context.Context, leasesLast time.Duration) error {
	for _, area := range []string{liveArea, logArea, pastArea} {
		prefix := area + t.ring + "/"
		t.delete(prefix, prefixEnd(prefix))
	}
	if leasesLast == 0 {
		return t.applyDeletes(ctx)
	}
	t.evenIfFull = true
	timer, err := t.s.startTimerEvenIfFull(ctx, leasesLast)
	if errors.Is(err, refusal.Full) {
		return t.applyDeletes(ctx) // deleting must stay a way out of a full external etcd
	}
	if err != nil {
		return err
	}
	t.putRaw(deletedArea+t.ring, leasesLast.String(), clientv3.WithLease(timer))
	if err := t.applyDeletes(ctx); err != nil {
		return err
	}
	_ = t.s.keepAlive(ctx, timer) // so that it counts from after the ring's last renewal
	return nil
}

// checkNoDeletedOwners refuses a lease on an exclusive ring while the owners of a
// deleted ring of its name may still be serving.
func (s *Store) checkNoDeletedOwners(ctx context.Context, r *ring.Ring) error {
	if r.Settings().Handoff != ring.Exclusive {
		return nil
	}
	found, err := s.get(ctx, deletedArea+r.Name())
	if err != nil || len(found.Kvs) == 0 {
		return err
	}
	return refusal.Locked.Errorf("an earlier ring %s was deleted while its nodes held leases, and they may still be serving: ask again, since those end within %s", r.Name(), found.Kvs[0].Value)
}
