package ringstore

import (
	"context"
	"crypto/rand"
	"strconv"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// BreakWatch ends the mirror's watch as a lost etcd member does.
func (s *Store) BreakWatch() { s.restartWatch(errMemberLeftOut) }

// Etcd returns the store's client, which is the only way to an embedded etcd.
func (s *Store) Etcd() *clientv3.Client { return s.etcd }

// SetFormat marks the store as another version of Ringward would.
func (s *Store) SetFormat(ctx context.Context, format int) error {
	_, err := s.etcd.Put(ctx, s.prefix+formatKey, strconv.Itoa(format))
	return err
}

// SetDiskReserve lasts until the test ends. No store may be open at either time.
func SetDiskReserve(t *testing.T, bytes uint64) {
	old := diskReserve
	diskReserve = bytes
	t.Cleanup(func() { diskReserve = old })
}

// SetKeepRevisions sets how long etcd's revisions are kept, as SetDiskReserve does.
func SetKeepRevisions(t *testing.T, keep time.Duration) {
	alone, shared := keepRevisionsAlone, keepRevisionsShared
	keepRevisionsAlone, keepRevisionsShared = keep, keep
	t.Cleanup(func() { keepRevisionsAlone, keepRevisionsShared = alone, shared })
}

// NextLeaseEnd returns when the first of a ring's lapsed leases will end.
func (s *Store) NextLeaseEnd(ring string) time.Time {
	_, next := s.dueLeases(s.Snapshot(ring))
	return next
}

// EndLease ends a lease as if its time had come in that snapshot.
func (s *Store) EndLease(ctx context.Context, snap *Snapshot, node string) error {
	return s.endLeases(ctx, snap, []string{node})
}

// RestartTimer is the part of a renewal that trusts a snapshot.
func (s *Store) RestartTimer(ctx context.Context, snap *Snapshot, node string) error {
	return s.restartTimer(ctx, snap, node)
}

// PutFiller stores a value under a new key that is part of no ring.
func (s *Store) PutFiller(ctx context.Context, value string) error {
	_, err := s.etcd.Put(ctx, "filler/"+rand.Text(), value)
	return err
}

// GarbleRing writes to etcd behind the store's back, so that only its watch tells it.
func (s *Store) GarbleRing(ctx context.Context, name string) error {
	_, err := s.etcd.Put(ctx, s.prefix+liveArea+name+"/"+headLeaf, "garbage")
	return err
}
