package ringstore

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

var (
	errLagging       = errors.New("the watch has fallen behind")
	errRolledBack    = errors.New("etcd has lost data that it had")
	errFormatChanged = errors.New("the format key has changed")
	errUnreadable    = errors.New("the watch gave what could not be applied")
)

// follow keeps the mirror current until ctx ends.
func (s *Store) follow(ctx context.Context) {
	afresh, said := false, ""
	for range every(ctx, 100*time.Millisecond) {
		var err error
		if afresh {
			err = s.reload(ctx)
		}
		if err == nil {
			err = s.watch(ctx)
			afresh = errors.Is(err, rpctypes.ErrCompacted) || errors.Is(err, errRolledBack) || errors.Is(err, errUnreadable)
		}
		if ctx.Err() == nil && err.Error() != said {
			said = err.Error()
			s.log.Warn("watching etcd again", "after", err)
		}
	}
}

func (s *Store) watch(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(clientv3.WithRequireLeader(ctx))
	defer cancel(nil)
	watcher := s.etcd.Watcher
	if s.embedded == nil {
		watcher = clientv3.NewWatcher(s.etcd) // on a new stream, and so on a member that answers
		defer watcher.Close()
	}
	s.contact.rewatch.Store(&cancel)
	// It starts at a revision that the mirror has, since a compaction at the
	// next would erase that one's deletions and yet let the watch begin.
	had, _ := s.mirror.at()
	for replies := range gather(ctx, watcher.Watch(ctx, s.prefix+formatKey, s.until(after(logArea)), clientv3.WithRev(had))) {
		var events []*clientv3.Event
		for _, reply := range replies {
			if err := reply.Err(); err != nil {
				return errors.Join(err, context.Cause(ctx))
			}
			events = append(events, reply.Events...)
		}
		events = slices.DeleteFunc(events, func(event *clientv3.Event) bool { return event.Kv.ModRevision <= had })
		if len(events) == 0 {
			continue
		}
		// etcd never splits a revision over replies, so each ends on a whole state.
		if err := s.takeEvents(ctx, events); err != nil {
			return errors.Join(errUnreadable, err)
		}
	}
	return errors.Join(errors.New("the watch ended"), context.Cause(ctx))
}

func (s *Store) takeEvents(ctx context.Context, events []*clientv3.Event) error {
	s.mirror.writing.Lock()
	defer s.mirror.writing.Unlock()
	u := s.newUpdate()
	for _, event := range events {
		if err := u.take(ctx, event.Kv, event.Type == clientv3.EventTypeDelete, event.Kv.ModRevision); err != nil {
			return err
		}
	}
	return u.publish(ctx, events[len(events)-1].Kv.ModRevision)
}

// gather yields together the replies that came while the last were being used.
// A snapshot costs as much for one new lease as for a thousand, so a mirror that
// made one for each would fall behind a large fleet that starts at once.
func gather(ctx context.Context, watch clientv3.WatchChan) iter.Seq[[]clientv3.WatchResponse] {
	return func(yield func([]clientv3.WatchResponse) bool) {
		waiting := make(chan clientv3.WatchResponse, 1024)
		go func() {
			defer close(waiting)
			for reply := range watch {
				select {
				case waiting <- reply:
				case <-ctx.Done():
					return
				}
			}
		}()
		for first := range waiting {
			replies := []clientv3.WatchResponse{first}
			for range len(waiting) {
				replies = append(replies, <-waiting)
			}
			if !yield(replies) {
				return
			}
		}
	}
}

// reload replaces the mirror.
func (s *Store) reload(ctx context.Context) error {
	if err := s.claimFormat(ctx); err != nil {
		if _, unknown := errors.AsType[unknownFormatError](err); unknown {
			s.formatUnknown.Store(true)
		}
		return err
	}
	s.formatUnknown.Store(false)
	if err := s.mendPulse(ctx); err != nil {
		return err
	}
	s.mirror.writing.Lock()
	defer s.mirror.writing.Unlock()
	v := s.at(0)
	readings, err := v.read(ctx, liveArea)
	if err != nil {
		return err
	}
	// The watch begins at this revision, so it would not show an earlier write to the format key.
	format, err := v.get(ctx, formatKey)
	if err != nil {
		return err
	}
	if len(format.Kvs) == 0 || format.Kvs[0].ModRevision != s.claimed.Load() {
		return errFormatChanged
	}
	for _, name := range s.mirror.names() {
		if _, stored := readings[name]; !stored {
			readings[name] = reading{} // it is gone
		}
	}
	s.contact.unsettle() // these may be restored rings, whose old leases have yet to run out
	clear(s.mirror.ahead)
	s.show(readings, v.revision)
	return nil
}

// mendPulse empties a pulse that someone has deleted or written to. It leaves a
// restore's alone: that changes the format key too, which fails the commit.
func (s *Store) mendPulse(ctx context.Context) error {
	found, err := s.get(ctx, pulseKey)
	if err != nil || len(found.Kvs) == 1 && len(found.Kvs[0].Value) == 0 {
		return err
	}
	_, err = s.begin("").commit(ctx)
	return err
}

// show publishes readings, and logs each ring that has become damaged or whole.
func (s *Store) show(readings map[string]reading, revision int64) {
	for name, read := range readings {
		_, before := s.Lookup(name)
		switch {
		case before.sameAs(read.damage):
		case read.damage != nil:
			s.log.Error("ring damaged", "ring", name, "error", read.damage)
		case read.snap != nil:
			s.log.Info("ring mended", "ring", name)
			s.contact.unsettle() // its nodes could not renew, which must not count against them
		}
	}
	s.mirror.publish(readings, revision)
}
