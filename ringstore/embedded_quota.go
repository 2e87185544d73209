package ringstore

import (
	"context"
	"time"

	"github.com/dustin/go-humanize"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ringward/ringward/internal/durable"
	"github.com/ringward/ringward/internal/refusal"
)

// The least Config.Quota, and its default.
const (
	MinQuota     = 4 << 20
	DefaultQuota = 2 << 30
)

const checkQuotaEvery = 250 * time.Millisecond

// diskReserve is the free space below which the embedded etcd is given nothing
// new to store. It exits when a write fails, and would take every lease along.
var diskReserve uint64 = 4 * walSegment

// Usage returns the bytes that the embedded etcd holds, and its quota. An
// external etcd has metrics of its own, and gives zeros.
func (s *Store) Usage() (used, quota int64) {
	if s.embedded == nil {
		return 0, 0
	}
	return s.embedded.used(), s.embedded.quota
}

// keepWithinQuota compacts the embedded etcd when it gets full, and keeps Full
// current, until ctx ends.
//
// The quota is on the pages in use. etcd's own is on the size of the file, which
// only defragmenting lowers, and that stops etcd for long enough to end every lease.
func (s *Store) keepWithinQuota(ctx context.Context) {
	e := s.embedded
	var compactedTo, usedAfterCompaction int64
	for range every(ctx, checkQuotaEvery) {
		used := e.used()
		usedAfterCompaction = min(usedAfterCompaction, used)
		over := used > e.quota
		nearlyFull := used > earlyCompactionAt(e.quota, usedAfterCompaction)
		due := over || (nearlyFull && !s.hasLongReads())
		revision := e.server.Server.KV().Rev()
		hasNoQuorum := s.cluster != nil && s.Err() != nil
		if due && revision != compactedTo && !hasNoQuorum {
			err := s.compactTo(ctx, revision, clientv3.WithCompactPhysical())
			if err == nil {
				compactedTo = revision
			} else if ctx.Err() == nil {
				s.log.Error("cannot make room in etcd", "error", err)
			}
			e.recountUsed()
			usedAfterCompaction = e.used()
		} else if over {
			e.recountUsed()
		}
		whyFull := e.whyFull()
		if s.cluster != nil {
			whyFull = s.cluster.whyFull(whyFull)
		}
		s.noteFull(whyFull)
	}
}

// earlyCompactionAt returns the size above which to compact before the quota is
// reached. It is three quarters of the quota, or more if the last compaction freed
// little: after one that left 90%, the next waits for 95%.
func earlyCompactionAt(quota, usedAfterCompaction int64) int64 {
	return max(quota/4*3, (usedAfterCompaction+quota)/2)
}

// used is up to 100 ms behind the writes.
func (e *embedded) used() int64 { return e.server.Server.Backend().SizeInUse() }

func (e *embedded) overQuota() bool { return e.used() > e.quota }

// recountUsed brings used up to date. It commits twice, since a freed page counts
// as free only from the commit after its last reader has gone.
func (e *embedded) recountUsed() {
	for range 2 {
		if !isClosed(e.server.Server.StoppingNotify()) { // as that of a member which was removed is
			e.server.Server.KV().Commit() // unlike Backend, it waits while a database from the leader is put in place
		}
	}
}

// whyFull is nil while there is space on the disk and in the quota.
func (e *embedded) whyFull() error {
	if free := durable.FreeSpace(e.dir); free < diskReserve {
		return refusal.Full.Errorf("the coordinator's disk has %s free, so nothing new is stored: it goes on by itself once %s are free", humanize.IBytes(free), humanize.IBytes(diskReserve))
	}
	if e.overQuota() {
		return refusal.Full.Errorf("the rings and their history fill the quota of %s, so nothing new is stored: restart the coordinator with a larger --quota or a smaller --keep-epochs, or delete a ring", humanize.IBytes(uint64(e.quota)))
	}
	return nil
}
