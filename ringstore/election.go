package ringstore

import (
	"context"
	"errors"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// On an external etcd, the leader is whoever creates the leader key, which is
// attached to an etcd lease. etcd's concurrency package is not used, since it makes
// calls without deadlines, which never return in an outage.
const (
	// leaderTTL is how long a dead leader keeps the others waiting.
	leaderTTL        = 3 * time.Second
	leaderRenewEvery = 500 * time.Millisecond
	vacancyPollEvery = 250 * time.Millisecond
)

var errLeadershipLost = errors.New("the term is over")

// Leadership lasts from one election until the leader resigns or is replaced.
// Every commit checks in etcd that it still lasts, so a leader that was replaced
// without noticing can commit nothing. The zero value is an only writer's.
type Leadership struct {
	stillLeading []clientv3.Cmp
}

// Lead waits to be elected and calls lead, with a context that ends when the
// leadership does or ctx does. It resigns when lead returns.
func (s *Store) Lead(ctx context.Context, lead func(context.Context, Leadership)) error {
	if s.onlyWriter {
		lead(ctx, Leadership{})
		return nil
	}
	if s.cluster != nil {
		return s.leadWithRaft(ctx, lead)
	}
	if err := s.awaitVacancy(ctx); err != nil {
		return err
	}
	timer, err := s.startTimer(ctx, leaderTTL)
	if err != nil {
		return err
	}
	defer s.revokeTimer(ctx, timer)
	key := s.prefix + leaderKey
	electedAt, err := s.begin("").when(absent(key)).send(ctx, clientv3.OpPut(key, s.id, clientv3.WithLease(timer)))
	if err != nil {
		return err
	}
	sameKey := clientv3.Compare(clientv3.CreateRevision(key), "=", electedAt)
	leadership := Leadership{stillLeading: []clientv3.Cmp{sameKey}}
	return s.leadWhile(ctx, leadership, lead, func(ctx context.Context) error { return s.renewLeadership(ctx, timer, electedAt) })
}

// leadWhile calls lead with a current mirror, and ends its context when keep returns.
func (s *Store) leadWhile(ctx context.Context, leadership Leadership, lead func(context.Context, Leadership), keep func(context.Context) error) error {
	if err := s.catchUpWith(ctx, everyRing); err != nil {
		return err
	}
	s.leading.Store(true)
	defer s.leading.Store(false)

	var keeping sync.WaitGroup
	defer keeping.Wait()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	keeping.Go(func() { end(keep(ctx)) })
	lead(ctx, leadership)
	return context.Cause(ctx)
}

// awaitVacancy returns when there is no leader.
func (s *Store) awaitVacancy(ctx context.Context) error {
	for range every(ctx, vacancyPollEvery) {
		attempt, cancel := context.WithTimeout(ctx, briefTimeout)
		found, err := s.get(attempt, leaderKey)
		cancel()
		if err != nil || len(found.Kvs) == 0 {
			return err
		}
		leader := found.Kvs[0]
		if leader.Lease == 0 {
			// No coordinator wrote this, and it would never expire.
			t := s.begin("").when(s.writtenAt(leaderKey, leader.ModRevision))
			_, err := t.send(ctx, clientv3.OpDelete(s.prefix+leaderKey))
			return err
		}
		if string(leader.Value) == s.id {
			// This store lost its leadership in an outage, and could not resign.
			s.revokeTimer(ctx, clientv3.LeaseID(leader.Lease))
		}
	}
	return ctx.Err()
}

// renewLeadership keeps the leader key alive until ctx ends, or else returns why
// the leadership is lost.
func (s *Store) renewLeadership(ctx context.Context, timer clientv3.LeaseID, electedAt int64) error {
	renewed := time.Now()
	for range every(ctx, leaderRenewEvery) {
		sent := time.Now()
		attempt, cancel := context.WithTimeout(ctx, briefTimeout)
		err := s.keepAlive(attempt, timer)
		if err == nil {
			renewed = sent
			err = s.checkLeaderKey(attempt, electedAt)
		}
		cancel()
		lost := errors.Is(err, ErrLeaseEnded) || errors.Is(err, errLeadershipLost)
		mayHaveExpired := time.Since(renewed) > leaderTTL
		if lost || mayHaveExpired {
			return errors.Join(errLeadershipLost, err)
		}
	}
	return nil
}

// checkLeaderKey requires that the leader key is still the one that was elected.
func (s *Store) checkLeaderKey(ctx context.Context, electedAt int64) error {
	found, err := s.get(ctx, leaderKey)
	if err != nil {
		return err
	}
	if len(found.Kvs) == 0 || found.Kvs[0].CreateRevision != electedAt || found.Kvs[0].Lease == 0 {
		return errLeadershipLost
	}
	return nil
}
