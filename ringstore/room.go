package ringstore

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/dustin/go-humanize"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ringward/ringward/internal/refusal"
)

// How long etcd's old revisions are kept, at least. Only reads that are under
// way need them; on an external etcd those may be another coordinator's backup.
var (
	keepEmbedded = 10 * time.Second
	keepExternal = 5 * time.Minute
)

const roomEvery, roomSeldom = 500 * time.Millisecond, 10 * time.Second

// diskReserve is the free space below which the embedded etcd is given nothing
// new to store. It exits when a write fails, and would take every lease along.
var diskReserve uint64 = 4 * walSegment

// checkMayCompact asks for a compaction that can only be refused, to see why it is.
func (s *Store) checkMayCompact(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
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

var errMayNotCompact = errors.New("--etcd-compact needs an etcd user with the role root: grant it with 'etcdctl user grant-role USER root', " +
	"or leave the flag out and run etcd with --auto-compaction-retention=1h")

// compact drops old revisions until ctx ends.
func (s *Store) compact(ctx context.Context, keep time.Duration) {
	var old, done int64
	for range every(ctx, keep) {
		if old > done && s.longReads.Load() == 0 {
			if err := s.compactTo(ctx, old); err == nil {
				done = old
			} else if ctx.Err() == nil {
				s.log.Warn("cannot compact etcd", "error", err)
			}
		}
		if found, err := s.get(ctx, formatKey); err == nil {
			old = found.Header.Revision
		}
	}
}

func (s *Store) compactTo(ctx context.Context, revision int64, options ...clientv3.CompactOption) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if _, err := s.etcd.Compact(ctx, revision, options...); !errors.Is(err, rpctypes.ErrCompacted) {
		return err
	}
	return nil
}

// tend keeps the embedded etcd within its quota and its disk, until ctx ends.
// The quota is on the pages in use, not on the file as etcd's own is. That one
// calls for defragmenting, which stops etcd for long enough to end every lease.
func (s *Store) tend(ctx context.Context) {
	e := s.embedded
	// The revision and the size at the last early compaction.
	var tried, left int64
	for range every(ctx, probeEvery) {
		used := e.used()
		left = min(left, used)
		// Room is made before the quota is reached, and again only once there may be more to gain.
		due := used > e.quota || used > max(e.quota/4*3, (left+e.quota)/2) && s.longReads.Load() == 0
		if revision := e.server.Server.KV().Rev(); due && revision != tried {
			if err := s.compactTo(ctx, revision, clientv3.WithCompactPhysical()); err == nil {
				tried = revision
			} else if ctx.Err() == nil {
				s.log.Error("cannot make room in etcd", "error", err)
			}
			e.recount()
			left = e.used()
		} else if used > e.quota {
			e.recount()
		}
		s.noteFull(e.room())
	}
}

// used is up to 100 ms behind the writes.
func (e *embedded) used() int64 { return e.server.Server.Backend().SizeInUse() }

// recount brings used up to date. A freed page counts as such only from the
// commit after its last reader has gone.
func (e *embedded) recount() {
	for range 2 {
		e.server.Server.Backend().ForceCommit()
	}
}

// room says why there is none, or is nil.
func (e *embedded) room() error {
	if free := diskFree(e.dir); free < diskReserve {
		return refusal.Full.Errorf("the coordinator's disk has %s free, so nothing new is stored: it goes on by itself once %s are free", humanize.IBytes(free), humanize.IBytes(diskReserve))
	}
	if e.used() > e.quota {
		return refusal.Full.Errorf("the rings and their history fill the quota of %s, so nothing new is stored: restart the coordinator with a larger --quota or a smaller --keep-epochs, or delete a ring", humanize.IBytes(uint64(e.quota)))
	}
	return nil
}

// Usage returns the bytes that the embedded etcd holds, and its quota. An
// external etcd has metrics of its own, and gives zeros.
func (s *Store) Usage() (used, quota int64) {
	if s.embedded == nil {
		return 0, 0
	}
	return s.embedded.used(), s.embedded.quota
}

// askForRoom learns whether an external etcd is full, until ctx ends. It sends a
// transaction that could write but never does, which a full etcd refuses. That
// costs every member a write to disk. So only the leader asks often, since it
// must not evict nodes that cannot get a lease, and any coordinator that waits
// for space. The others also learn of it from a write of their own.
func (s *Store) askForRoom(ctx context.Context) {
	key := s.prefix + pulseKey
	var answered time.Time
	for range every(ctx, roomEvery) {
		urgent := s.leading.Load() || s.Full() != nil
		if !urgent && time.Since(answered) < roomSeldom {
			continue
		}
		attempt, cancel := context.WithTimeout(ctx, memberTimeout)
		_, err := s.etcd.Txn(attempt).If(clientv3.Compare(clientv3.CreateRevision(key), "<", 0)).Then(clientv3.OpPut(key, "")).Commit()
		cancel()
		if err == nil || errors.Is(err, rpctypes.ErrNoSpace) {
			answered = time.Now()
			s.noteFull(explain(err))
		}
	}
}

// Full says why nothing new can be stored, or is nil.
func (s *Store) Full() error {
	s.contact.mu.Lock()
	defer s.contact.mu.Unlock()
	return s.contact.full
}

// noteFull also breaks UninterruptedSince: a node cannot get a lease from a full store, so
// that time must not count against it.
func (s *Store) noteFull(err error) {
	c := &s.contact
	c.mu.Lock()
	was := c.full
	if c.full = err; was != nil || err != nil {
		c.steady = time.Now()
	}
	c.mu.Unlock()
	if was == nil && err != nil {
		s.log.Error("the store is full", "error", err)
	} else if was != nil && err == nil {
		s.log.Info("the store has room again")
	}
}

// write makes a call that changes etcd, and that may take room there.
func (s *Store) write(ctx context.Context, takesRoom bool, call func(context.Context) error) error {
	if e := s.embedded; e != nil && takesRoom {
		if err := s.Full(); err != nil {
			return err
		}
		if e.used() > e.quota {
			s.contact.unsettle()
			return refusal.Full.Errorf("the store has reached its quota and is making room: repeat the request")
		}
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := call(ctx)
	if err == nil && s.embedded != nil {
		s.embedded.noteWritten()
	}
	if errors.Is(err, rpctypes.ErrNoSpace) {
		s.noteFull(explain(err))
	}
	return explain(err)
}
