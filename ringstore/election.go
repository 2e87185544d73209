package ringstore

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
)

// leaderTTL is how many seconds a dead leader keeps the others waiting.
const leaderTTL = 3

// Term is one spell of leadership. Every commit checks in etcd that it still
// lasts, so a leader that was deposed without noticing can commit nothing.
type Term struct {
	holds []clientv3.Cmp
}

// Lead waits to be elected and calls lead, with a context that ends when the
// term does or ctx does. It resigns when lead returns.
func (s *Store) Lead(ctx context.Context, lead func(context.Context, Term)) error {
	if s.embedded != nil {
		lead(ctx, Term{}) // the lock on the data directory rules out any rival
		return nil
	}
	granting, cancel := context.WithTimeout(ctx, patience)
	granted, err := s.etcd.Grant(granting, leaderTTL)
	cancel()
	if err != nil {
		return explain(err)
	}
	defer s.revoke(ctx, granted.ID)
	ctx, cancel = context.WithCancel(ctx)
	defer cancel()
	session, err := concurrency.NewSession(s.etcd, concurrency.WithLease(granted.ID), concurrency.WithContext(ctx))
	if err != nil {
		return explain(err)
	}
	defer session.Orphan()
	s.tasks.Go(func() {
		<-session.Done()
		cancel()
	})
	// A Mutex, unlike an Election, checks after its wait that its own key still exists.
	lock := concurrency.NewMutex(session, s.prefix+leaderKey)
	if err := lock.Lock(ctx); err != nil {
		return explain(err)
	}
	if err := s.catchUp(ctx); err != nil {
		return err
	}
	lead(ctx, Term{[]clientv3.Cmp{lock.IsOwner()}})
	return nil
}

// revoke ends a lease that nobody will renew. If that fails, it expires.
func (s *Store) revoke(ctx context.Context, id clientv3.LeaseID) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), probeTimeout)
	defer cancel()
	_, _ = s.etcd.Revoke(ctx, id)
}
