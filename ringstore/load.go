package ringstore

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// Coordinators share each load report as load/UID/REPORTER, under an etcd lease
// of its own. The mirror ignores these keys, and the store does not look
// into their values.
const loadArea = "load/"

func loadPrefix(uid string) string { return loadArea + uid + "/" }

// LoadLease is the etcd lease with which a load key expires. Zero is none.
type LoadLease int64

// LoadValue is a load key as etcd has it.
type LoadValue struct {
	// Key is the whole etcd key, for messages.
	Key      string
	Value    []byte
	Revision int64
	Lease    LoadLease
}

// LoadListing says which load keys a ring had at one revision.
type LoadListing struct {
	Revision int64
	// Written has, by reporter, the revision at which its key was last written.
	Written map[string]int64
}

// ListLoad lists the load keys of the ring with this uid, without their values.
func (s *Store) ListLoad(ctx context.Context, uid string) (LoadListing, error) {
	prefix := loadPrefix(uid)
	found, err := s.get(ctx, prefix, clientv3.WithPrefix(), clientv3.WithKeysOnly())
	if err != nil {
		return LoadListing{}, err
	}
	listing := LoadListing{Revision: found.Header.Revision, Written: make(map[string]int64, len(found.Kvs))}
	for _, kv := range found.Kvs {
		reporter := string(kv.Key[len(s.prefix)+len(prefix):])
		listing.Written[reporter] = kv.ModRevision
	}
	return listing, nil
}

// LoadSince returns a ring's load keys that were written at a revision or later.
func (s *Store) LoadSince(ctx context.Context, uid string, revision int64) ([]LoadValue, error) {
	found, err := s.get(ctx, loadPrefix(uid), clientv3.WithPrefix(), clientv3.WithMinModRev(revision))
	if err != nil {
		return nil, err
	}
	values := make([]LoadValue, len(found.Kvs))
	for i, kv := range found.Kvs {
		values[i] = loadValueOf(kv)
	}
	return values, nil
}

// GetLoad returns a reporter's load key, or nil if it has none.
func (s *Store) GetLoad(ctx context.Context, uid, reporter string) (*LoadValue, error) {
	found, err := s.get(ctx, loadPrefix(uid)+reporter)
	if err != nil || len(found.Kvs) == 0 {
		return nil, err
	}
	return new(loadValueOf(found.Kvs[0])), nil
}

func loadValueOf(kv *mvccpb.KeyValue) LoadValue {
	return LoadValue{Key: string(kv.Key), Value: kv.Value, Revision: kv.ModRevision, Lease: LoadLease(kv.Lease)}
}

// PutLoad writes a reporter's load key, and returns the revision of that write.
func (s *Store) PutLoad(ctx context.Context, uid, reporter string, value []byte, lease LoadLease) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	stored, err := s.etcd.Put(ctx, s.prefix+loadPrefix(uid)+reporter, string(value), clientv3.WithLease(clientv3.LeaseID(lease)))
	if err != nil {
		return 0, explain(err)
	}
	return stored.Header.Revision, nil
}

// GrantLoadLease returns a new lease. etcd rounds ttl up to whole seconds.
func (s *Store) GrantLoadLease(ctx context.Context, ttl time.Duration) (LoadLease, error) {
	id, err := s.startTimer(ctx, ttl)
	return LoadLease(id), err
}

// RenewLoadLease restarts a lease's time, or returns ErrLeaseEnded. It adds
// nothing to etcd's history.
func (s *Store) RenewLoadLease(ctx context.Context, lease LoadLease) error {
	return s.keepAlive(ctx, clientv3.LeaseID(lease))
}

// HasRevision reports whether etcd's history still has a revision. It has not
// once it is compacted, or set back to an earlier time.
func (s *Store) HasRevision(ctx context.Context, revision int64) (bool, error) {
	_, err := s.get(ctx, formatKey, clientv3.WithRev(revision))
	if errors.Is(err, rpctypes.ErrCompacted) || errors.Is(err, rpctypes.ErrFutureRev) {
		return false, nil
	}
	return err == nil, err
}
