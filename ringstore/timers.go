package ringstore

import (
	"context"
	"errors"
	"math"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// The calls in this file are on etcd's own leases, which time the nodes' leases,
// the election and load reports. etcd may revoke one that was just renewed.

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

// keepAlive restarts an etcd lease's time, or returns ErrLeaseEnded. It writes nothing to disk.
func (s *Store) keepAlive(ctx context.Context, id int64) (err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if s.embedded == nil {
		err = s.renewals.renew(ctx, s.etcd, id)
	} else {
		_, err = s.etcd.KeepAliveOnce(ctx, clientv3.LeaseID(id))
	}
	if errors.Is(err, rpctypes.ErrLeaseNotFound) {
		return ErrLeaseEnded
	}
	return explain(err)
}

// revoke ends an etcd lease that nobody will renew. If that fails, it expires.
func (s *Store) revoke(ctx context.Context, id clientv3.LeaseID) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), memberTimeout)
	defer cancel()
	_, _ = s.etcd.Revoke(ctx, id)
}
