package ringstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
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

// diskReserve is the free space below which the embedded etcd is given nothing
// new to store. It exits when a write fails, and would take every lease along.
var diskReserve uint64 = 4 * walSegment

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
func (s *Store) tend(ctx context.Context) {
	e := s.embedded
	// The revision and the size after the last attempt to make room. Requests wait
	// during one, so attempts are spaced to take a tenth of the time at most.
	var tried, size int64
	var rested time.Time
	for range every(ctx, probeEvery) {
		server := e.server.Server
		// Room is made before the quota is reached, and again only once there may be more to gain.
		alarms, now := server.Alarms(), server.Backend().Size()
		due := len(alarms) > 0 && server.KV().Rev() != tried || now > e.quota/4*3 && now > size+max(e.quota-size, 0)/2
		if began := time.Now(); due && began.After(rested) {
			tried = server.KV().Rev()
			if err := s.makeRoom(ctx, tried); err != nil && ctx.Err() == nil {
				s.log.Error("cannot make room in etcd", "error", err)
			}
			size, rested = server.Backend().Size(), began.Add(10*time.Since(began))
		}
		s.noteFull(e.disarm(ctx, alarms))
	}
}

func (s *Store) makeRoom(ctx context.Context, revision int64) error {
	if err := s.compactTo(ctx, revision, clientv3.WithCompactPhysical()); err != nil {
		return err
	}
	server := s.embedded.server.Server
	server.Backend().ForceCommit()
	// Defragmenting makes a copy of what is in use.
	if free, used := diskFree(s.embedded.dir), uint64(server.Backend().SizeInUse()); free < used+diskReserve/2 {
		return fmt.Errorf("defragmenting needs %s, and the disk has %s free", humanize.IBytes(used+diskReserve/2), humanize.IBytes(free))
	}
	return server.Defragment()
}

// disarm lifts the quota's alarm if there is room, or says why there is none.
func (e *embedded) disarm(ctx context.Context, alarms []*etcdserverpb.AlarmMember) error {
	if free := diskFree(e.dir); free < diskReserve {
		return refusal.Full.Errorf("the coordinator's disk has %s free, so nothing new is stored: it goes on by itself once %s are free", humanize.IBytes(free), humanize.IBytes(diskReserve))
	}
	server := e.server.Server
	for _, alarm := range alarms {
		if server.Backend().Size() > e.quota/10*9 {
			return e.overQuota()
		}
		disarming, cancel := context.WithTimeout(ctx, patience)
		_, err := server.Alarm(disarming, &etcdserverpb.AlarmRequest{Action: etcdserverpb.AlarmRequest_DEACTIVATE, MemberID: alarm.MemberID, Alarm: etcdserverpb.AlarmType_NOSPACE})
		if cancel(); err != nil {
			return explain(err)
		}
	}
	return nil
}

func (e *embedded) overQuota() error {
	return refusal.Full.Errorf("the rings and their history fill the quota of %s, so nothing new is stored: restart the coordinator with a larger --quota or a smaller --keep-epochs, or delete a ring", humanize.IBytes(uint64(e.quota)))
}

// Full says why nothing new can be stored, or is nil. On an external etcd only
// the leader knows.
func (s *Store) Full() error {
	s.contact.mu.Lock()
	defer s.contact.mu.Unlock()
	return s.contact.full
}

// noteFull also breaks Steady: a node cannot get a lease from a full store, so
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
	if err := s.Full(); err != nil && takesRoom && s.embedded != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := call(ctx)
	if errors.Is(err, rpctypes.ErrNoSpace) && s.embedded != nil {
		s.contact.unsettle()
		return refusal.Full.Errorf("the store has reached its quota and is making room: repeat the request, which is harmless (%w)", err)
	}
	return explain(err)
}
