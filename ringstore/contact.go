package ringstore

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/ringward/ringward/internal/refusal"
)

const (
	probeEvery   = 250 * time.Millisecond
	probeTimeout = 2 * time.Second
	// stall is the longest gap between good probes that is not taken for an
	// outage of etcd or a pause of this process.
	stall = time.Second
)

// contact is what the store knows of its own touch with etcd.
type contact struct {
	rewatch atomic.Pointer[context.CancelCauseFunc]
	reads   singleflight.Group
	reading sync.Mutex

	mu           sync.Mutex
	steady, last time.Time
	err          error
}

func (c *contact) note(err error) (changed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	changed, c.err = (err == nil) != (c.err == nil), err
	if now := time.Now(); err == nil {
		if now.Sub(c.last) > stall {
			c.steady = now
		}
		c.last = now
	}
	return changed
}

// Steady returns since when this process has been running and in touch with
// etcd without a break. During a break, and just after a pause, that is now.
func (s *Store) Steady() time.Time {
	s.contact.mu.Lock()
	defer s.contact.mu.Unlock()
	if now := time.Now(); now.Sub(s.contact.last) > stall {
		return now
	}
	return s.contact.steady
}

// Err says why the mirror cannot be trusted to be current, or is nil.
func (s *Store) Err() error {
	s.contact.mu.Lock()
	defer s.contact.mu.Unlock()
	return s.contact.err
}

func (s *Store) probe(ctx context.Context) {
	ticker := time.NewTicker(probeEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		attempt, cancel := context.WithTimeout(ctx, probeTimeout)
		err := s.catchUp(attempt)
		cancel()
		if err != nil {
			err = refusal.Unavailable.Errorf("this coordinator is out of touch with etcd: try again, or use another coordinator (%w)", err)
		}
		switch changed := ctx.Err() == nil && s.contact.note(err); {
		case changed && err != nil:
			s.log.Error("lost touch with etcd", "error", err)
		case changed:
			s.log.Info("in touch with etcd again")
		}
	}
}

// Sync returns once the mirror shows every write that any coordinator had
// answered when it was called. Callers at the same time share one read of etcd.
func (s *Store) Sync(ctx context.Context) error {
	if s.embedded != nil {
		return nil
	}
	if err := s.Err(); err != nil {
		return err
	}
	c := &s.contact
	select {
	case result := <-c.reads.DoChan("", func() (any, error) {
		c.reading.Lock()
		defer c.reading.Unlock()
		c.reads.Forget("") // whoever comes after the read has begun needs the next
		shared, cancel := context.WithTimeout(context.WithoutCancel(ctx), probeTimeout)
		defer cancel()
		return nil, s.catchUp(shared)
	}):
		return result.Err
	case <-ctx.Done():
		return refusal.Unavailable.Wrap(ctx.Err())
	}
}

// catchUp waits for the mirror to show the last write. etcd's own revision
// would not do: on a shared etcd it counts writes that the watch never sees.
func (s *Store) catchUp(ctx context.Context) error {
	before, _ := s.mirror.at()
	found, err := s.get(ctx, pulseKey)
	if err != nil {
		return err
	}
	if found.Header.Revision < before {
		s.restartWatch(errRolledBack)
		return refusal.Unavailable.Wrap(errRolledBack)
	}
	if len(found.Kvs) == 0 {
		return nil
	}
	err = s.mirror.await(ctx, found.Kvs[0].ModRevision)
	if now, _ := s.mirror.at(); errors.Is(err, context.DeadlineExceeded) && now == before && s.embedded == nil {
		s.restartWatch(errLagging) // it may be on a member that is cut off
	}
	return err
}

func (s *Store) restartWatch(why error) {
	if cancel := s.contact.rewatch.Load(); cancel != nil {
		(*cancel)(why)
	}
}
