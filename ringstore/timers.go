package ringstore

import (
	"context"
	"errors"
	"math"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// In this package a timer is one of etcd's own leases, and a lease is a node's.
// When a timer runs out or is revoked, etcd deletes the keys that are attached to
// it. Timers serve the nodes' leases, the election and load reports. etcd may
// revoke one that was just renewed.

// startTimer makes a timer, which may be longer than asked but is never shorter.
func (s *Store) startTimer(ctx context.Context, ttl time.Duration) (clientv3.LeaseID, error) {
	if err := s.checkSpace(); err != nil {
		return clientv3.NoLease, err
	}
	return s.startTimerEvenIfFull(ctx, ttl)
}

func (s *Store) startTimerEvenIfFull(ctx context.Context, ttl time.Duration) (clientv3.LeaseID, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// An attempt that is abandoned may leave a timer, which runs out.
	granted, err := restarting(ctx, s, func(ctx context.Context) (*clientv3.LeaseGrantResponse, error) {
		return s.etcd.Grant(ctx, int64(math.Ceil(ttl.Seconds())))
	})
	if err := s.afterWrite(err); err != nil {
		return clientv3.NoLease, err
	}
	return granted.ID, nil
}

// keepAlive restarts a timer, or returns ErrLeaseEnded. It writes nothing to disk.
func (s *Store) keepAlive(ctx context.Context, timer clientv3.LeaseID) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var err error
	if s.embedded == nil {
		err = s.renewals.renew(ctx, s.etcd, timer)
	} else {
		_, err = restarting(ctx, s, func(ctx context.Context) (*clientv3.LeaseKeepAliveResponse, error) {
			return s.etcd.KeepAliveOnce(ctx, timer)
		})
	}
	if errors.Is(err, rpctypes.ErrLeaseNotFound) {
		return ErrLeaseEnded
	}
	return explain(err)
}

// revokeTimer ends a timer that nobody will renew. If that fails, it runs out.
func (s *Store) revokeTimer(ctx context.Context, timer clientv3.LeaseID) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), briefTimeout)
	defer cancel()
	_, _ = s.etcd.Revoke(ctx, timer)
}
