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
	errLagging    = errors.New("the watch has fallen behind")
	errRolledBack = errors.New("etcd has lost data that it had")
	errUnreadable = errors.New("the watch gave what could not be applied")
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
	for replies := range gather(ctx, watcher.Watch(ctx, s.prefix+liveArea, s.until(after(logArea)), clientv3.WithRev(had))) {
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
		u := s.newUpdate()
		for _, event := range events {
			if err := u.take(ctx, event.Kv, event.Type == clientv3.EventTypeDelete, event.Kv.ModRevision); err != nil {
				return errors.Join(errUnreadable, err)
			}
		}
		if err := u.publish(ctx, events[len(events)-1].Kv.ModRevision); err != nil {
			return errors.Join(errUnreadable, err)
		}
	}
	return errors.Join(errors.New("the watch ended"), context.Cause(ctx))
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
		return err
	}
	v := s.at(0)
	rings, err := v.rings(ctx)
	if err != nil {
		return err
	}
	for name := range *s.mirror.rings.Load() {
		if rings[name] == nil {
			rings[name] = nil // it is gone
		}
	}
	s.contact.unsettle() // these may be restored rings, whose old leases have yet to run out
	s.mirror.publish(rings, v.revision)
	return nil
}

// rings reads every ring afresh.
func (v *view) rings(ctx context.Context) (map[string]*Snapshot, error) {
	u := v.s.newUpdate()
	u.afresh = true
	for kv, err := range v.keys(ctx, liveArea, after(liveArea), 64) {
		if err == nil {
			err = u.take(ctx, kv, false, v.revision)
		}
		if err != nil {
			return nil, err
		}
	}
	return u.snapshots(ctx, v.revision)
}
