package load

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ringstore"
)

// etcdLedger keeps memory in step with the reports that coordinators share through
// etcd. Each report there has an etcd lease. A report that says nothing new only
// renews that lease, so that steady traffic does not fill etcd's history.
type etcdLedger struct {
	store   *ringstore.Store
	period  time.Duration
	memory  *memory
	history history
}

func (s *etcdLedger) put(ctx context.Context, r *ring.Ring, e entry) error {
	uid := r.UID()
	// The limits count all coordinators' reports, as of a period ago at most.
	if err := s.refreshIfOlder(ctx, uid, s.period); err != nil {
		return err
	}
	lease, err := s.fetch(ctx, uid, e.Reporter)
	if err != nil {
		return err
	}
	keep, last, err := s.memory.admits(uid, e.Report)
	if !keep {
		return err
	}
	if lease != 0 && last != nil && !e.Differs(last, r) {
		if err := s.store.RenewLoadLease(ctx, lease); !errors.Is(err, ringstore.ErrLeaseEnded) {
			return err
		}
	}
	return s.write(ctx, uid, e, lease)
}

// fetch reads a reporter's last report into memory, since another coordinator
// may have taken it. It returns that report's lease, or zero if there is none.
func (s *etcdLedger) fetch(ctx context.Context, uid, reporter string) (ringstore.LoadLease, error) {
	stored, err := s.store.GetLoad(ctx, uid, reporter)
	if stored == nil || err != nil {
		return 0, err
	}
	return stored.Lease, s.cache(uid, *stored)
}

// write stores a report under the reporter's lease, or a new one if that has
// ended. A report that there is no room for renews nothing, so the outdated one expires.
func (s *etcdLedger) write(ctx context.Context, uid string, e entry, lease ringstore.LoadLease) error {
	value, err := json.Marshal(e.record)
	if err != nil {
		return err
	}
	size := len(value) + writeOverhead
	if err := s.history.checkRoom(ctx, s.store, size); err != nil {
		return err
	}
	if lease == 0 || s.store.RenewLoadLease(ctx, lease) != nil {
		lease, err = s.store.GrantLoadLease(ctx, s.memory.ttl)
		if err != nil {
			return err
		}
	}
	e.revision, err = s.store.PutLoad(ctx, uid, e.Reporter, value, lease)
	if err != nil {
		return err
	}
	s.history.add(size, e.revision)
	s.memory.set(uid, e)
	return nil
}

// refresh makes memory hold the reports on a ring that etcd holds.
func (s *etcdLedger) refresh(ctx context.Context, uid string) error {
	return s.refreshIfOlder(ctx, uid, 0)
}

// refreshIfOlder lists the keys first, so that reports which have only been
// renewed need not be read again.
func (s *etcdLedger) refreshIfOlder(ctx context.Context, uid string, maxAge time.Duration) error {
	if !s.memory.beginRefresh(uid, maxAge) {
		return nil
	}
	listing, err := s.store.ListLoad(ctx, uid)
	if err != nil {
		return err
	}
	oldestMissing := s.memory.reconcile(uid, listing)
	if oldestMissing == 0 {
		return nil
	}
	values, err := s.store.LoadSince(ctx, uid, oldestMissing)
	if err != nil {
		return err
	}
	for _, stored := range values {
		if err := s.cache(uid, stored); err != nil {
			return err
		}
	}
	return nil
}

func (s *etcdLedger) cache(uid string, stored ringstore.LoadValue) error {
	e := entry{revision: stored.Revision}
	if err := json.Unmarshal(stored.Value, &e.record); err != nil || e.Report == nil {
		return errors.Join(fmt.Errorf("etcd key %q is damaged", stored.Key), err)
	}
	s.memory.set(uid, e)
	return nil
}
