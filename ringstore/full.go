package ringstore

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ringward/ringward/internal/refusal"
)

// How often an external etcd is asked whether it is full.
const (
	askFullOften  = 500 * time.Millisecond
	askFullSeldom = 10 * time.Second
)

// checkSpace refuses a write that would add to a full embedded etcd. An external
// one refuses such a write itself.
func (s *Store) checkSpace() error {
	if s.embedded == nil {
		return nil
	}
	if err := s.Full(); err != nil {
		return err
	}
	if s.embedded.overQuota() {
		s.health.noteInterruption()
		return refusal.Full.Errorf("the store has reached its quota and is making room: repeat the request")
	}
	return nil
}

// askWhetherFull keeps Full current for an external etcd, until ctx ends. It sends
// a transaction that could write but never does, which a full etcd refuses.
//
// That costs every member a write to disk, so it asks often only where it matters:
// on the leader, which must not evict nodes that cannot get a lease, and while
// etcd is full. Any coordinator also learns of it from a write of its own.
func (s *Store) askWhetherFull(ctx context.Context) {
	key := s.prefix + lastCommitKey
	never := clientv3.Compare(clientv3.CreateRevision(key), "<", 0)
	var lastAnswer time.Time
	for range every(ctx, askFullOften) {
		urgent := s.leading.Load() || s.Full() != nil
		if !urgent && time.Since(lastAnswer) < askFullSeldom {
			continue
		}
		attempt, cancel := context.WithTimeout(ctx, briefTimeout)
		_, err := s.etcd.Txn(attempt).If(never).Then(clientv3.OpPut(key, "")).Commit()
		cancel()
		if err == nil || errors.Is(err, rpctypes.ErrNoSpace) {
			lastAnswer = time.Now()
			s.noteFull(explain(err))
		}
	}
}

// noteFull sets what Full returns.
func (s *Store) noteFull(err error) {
	changed := s.health.noteFull(err)
	if changed && err != nil {
		s.log.Error("the store is full", "error", err)
	} else if changed {
		s.log.Info("the store has room again")
	}
}
