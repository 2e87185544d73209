package ringstore

import (
	"context"
	"errors"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// The election is one key on one lease. etcd's concurrency package is not used,
// since it makes calls without deadlines, which never return in an outage.
const (
	// leaderTTL is how long a dead leader keeps the others waiting.
	leaderTTL = 3 * time.Second
	holdEvery = 500 * time.Millisecond
)

var errDeposed = errors.New("the term is over")

// Leadership is one spell of leadership. Every commit checks in etcd that it still
// lasts, so a leader that was deposed without noticing can commit nothing.
type Leadership struct {
	holds []clientv3.Cmp
}

// Lead waits to be elected and calls lead, with a context that ends when the
// term does or ctx does. It resigns when lead returns.
func (s *Store) Lead(ctx context.Context, lead func(context.Context, Leadership)) error {
	if s.onlyWriter {
		lead(ctx, Leadership{})
		return nil
	}
	if err := s.awaitVacancy(ctx); err != nil {
		return err
	}
	id, err := s.grant(ctx, leaderTTL)
	if err != nil {
		return err
	}
	defer s.revoke(ctx, id)
	key := s.prefix + leaderKey
	elected, err := s.begin("").when(absent(key)).send(ctx, clientv3.OpPut(key, s.id, clientv3.WithLease(id)))
	if err == nil {
		err = s.catchUp(ctx)
	}
	if err != nil {
		return err
	}
	s.leading.Store(true)
	defer s.leading.Store(false)
	var holding sync.WaitGroup
	defer holding.Wait()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	holding.Go(func() { end(s.hold(ctx, id, elected)) })
	lead(ctx, Leadership{[]clientv3.Cmp{clientv3.Compare(clientv3.CreateRevision(key), "=", elected)}})
	return context.Cause(ctx)
}

// awaitVacancy returns when there is no leader.
func (s *Store) awaitVacancy(ctx context.Context) error {
	for range every(ctx, probeEvery) {
		attempt, cancel := context.WithTimeout(ctx, memberTimeout)
		found, err := s.get(attempt, leaderKey)
		cancel()
		if err != nil || len(found.Kvs) == 0 {
			return err
		}
		kv := found.Kvs[0]
		if kv.Lease == 0 {
			// No coordinator wrote this, and it would never expire.
			unchanged := clientv3.Compare(clientv3.ModRevision(string(kv.Key)), "=", kv.ModRevision)
			_, err := s.begin("").when(unchanged).send(ctx, clientv3.OpDelete(string(kv.Key)))
			return err
		}
		if string(kv.Value) == s.id {
			s.revoke(ctx, clientv3.LeaseID(kv.Lease)) // left by a term that ended in an outage
		}
	}
	return ctx.Err()
}

// hold renews a term's lease, and returns why the term is over.
func (s *Store) hold(ctx context.Context, id clientv3.LeaseID, elected int64) error {
	renewed := time.Now()
	for range every(ctx, holdEvery) {
		sent := time.Now()
		attempt, cancel := context.WithTimeout(ctx, memberTimeout)
		err := s.keepAlive(attempt, int64(id))
		if err == nil {
			renewed, err = sent, s.checkTerm(attempt, elected)
		}
		cancel()
		if errors.Is(err, ErrLeaseEnded) || errors.Is(err, errDeposed) || time.Since(renewed) > leaderTTL {
			return errors.Join(errDeposed, err)
		}
	}
	return nil
}

// checkTerm requires that the leader's key is still the one that was elected.
func (s *Store) checkTerm(ctx context.Context, elected int64) error {
	found, err := s.get(ctx, leaderKey)
	if err != nil {
		return err
	}
	if len(found.Kvs) == 0 || found.Kvs[0].CreateRevision != elected || found.Kvs[0].Lease == 0 {
		return errDeposed
	}
	return nil
}
