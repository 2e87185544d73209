package ringstore

import (
	"context"
	"errors"
	"math"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// How long etcd's old revisions are kept, at least. Only reads that are under
// way need them. On an embedded etcd a store knows of those of every coordinator,
// but on an external one only of its own.
var (
	keepRevisionsAlone  = 10 * time.Second
	keepRevisionsShared = 5 * time.Minute
)

const compactTimeout = time.Minute

var errMayNotCompact = errors.New("--etcd-compact needs an etcd user with the role root: grant it with 'etcdctl user grant-role USER root', " +
	"or leave the flag out and run etcd with --auto-compaction-retention=1h")

// checkMayCompact asks for a compaction that can only be refused, to see why it is.
func (s *Store) checkMayCompact(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := s.etcd.Compact(ctx, math.MaxInt64)
	switch {
	case errors.Is(err, rpctypes.ErrFutureRev):
		return nil
	case errors.Is(err, rpctypes.ErrPermissionDenied), errors.Is(err, rpctypes.ErrUserEmpty):
		return errMayNotCompact
	}
	return explain(err)
}

// compactRegularly drops old revisions until ctx ends. Each round compacts to the
// revision that was current in the round before.
func (s *Store) compactRegularly(ctx context.Context) {
	keep := keepRevisionsShared
	if s.embedded != nil {
		keep = keepRevisionsAlone
	}
	var lastRound, compacted int64
	for range every(ctx, keep) {
		inCharge := s.cluster == nil || s.cluster.leadsRaft()
		if inCharge && lastRound > compacted && !s.hasLongReads() {
			err := s.compactTo(ctx, lastRound)
			if err == nil {
				compacted = lastRound
			} else if ctx.Err() == nil {
				s.log.Warn("cannot compact etcd", "error", err)
			}
		}
		if found, err := s.get(ctx, formatKey); err == nil {
			lastRound = found.Header.Revision
		}
	}
}

// hasLongReads reports whether a compaction would break a read that is under way.
func (s *Store) hasLongReads() bool {
	return s.longReads.Load() > 0 || (s.cluster != nil && s.cluster.othersAreReading())
}

// compactTo also succeeds if someone else has got there first.
func (s *Store) compactTo(ctx context.Context, revision int64, options ...clientv3.CompactOption) error {
	ctx, cancel := context.WithTimeout(ctx, compactTimeout)
	defer cancel()
	_, err := restarting(ctx, s, func(ctx context.Context) (*clientv3.CompactResponse, error) {
		return s.etcd.Compact(ctx, revision, options...)
	})
	if errors.Is(err, rpctypes.ErrCompacted) {
		return nil
	}
	return err
}
