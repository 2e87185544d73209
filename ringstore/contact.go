package ringstore

import (
	"context"
	"errors"
	"fmt"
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
	err, full    error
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

func (c *contact) unsettle() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.steady = time.Now()
}

// UninterruptedSince returns since when this process has been running and in touch with an
// etcd that has room, without a break. During a break, and just after a pause,
// that is now.
func (s *Store) UninterruptedSince() time.Time {
	s.contact.mu.Lock()
	defer s.contact.mu.Unlock()
	if now := time.Now(); now.Sub(s.contact.last) > stall || s.contact.full != nil {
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
	var stuckAt int64
	stuckSince := time.Now()
	for range every(ctx, probeEvery) {
		attempt, cancel := context.WithTimeout(ctx, probeTimeout)
		err := s.catchUp(attempt)
		if err == nil && s.formatUnknown.Load() {
			err = fmt.Errorf("etcd key %s has changed: it must hold %d", s.prefix+formatKey, Format)
		}
		cancel()
		// A watch can die unnoticed. One that is only busy with a large ring must be left to finish.
		if at, _ := s.mirror.at(); err == nil || at != stuckAt {
			stuckAt, stuckSince = at, time.Now()
		} else if time.Since(stuckSince) > 2*patience {
			stuckSince = time.Now()
			s.restartWatch(errLagging)
		}
		if err != nil && !errors.Is(err, errRestoring) {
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
	if s.onlyWriter {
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
	if found.Header.Revision < before || len(found.Kvs) == 0 {
		s.restartWatch(errRolledBack)
		return refusal.Unavailable.Wrap(errRolledBack)
	}
	if len(found.Kvs[0].Value) > 0 {
		return errRestoring
	}
	return s.mirror.await(ctx, found.Kvs[0].ModRevision)
}

func (s *Store) restartWatch(why error) {
	if cancel := s.contact.rewatch.Load(); cancel != nil {
		(*cancel)(why)
	}
}

// every yields at once, and then after each pause, until ctx ends.
func every(ctx context.Context, pause time.Duration) func(yield func() bool) {
	return func(yield func() bool) {
		for ctx.Err() == nil && yield() {
			select {
			case <-ctx.Done():
			case <-time.After(pause):
			}
		}
	}
}
