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

const (
	watchRetryPause = 100 * time.Millisecond
	// maxWaitingReplies is how many replies of the watch may queue up for one batch.
	maxWaitingReplies = 1024
)

// Why a watch ends.
var (
	errWatchStuck   = errors.New("the watch has fallen behind")
	errRolledBack   = errors.New("etcd has lost data that it had")
	errCannotApply  = errors.New("the watch gave what could not be applied")
	errWatchStopped = errors.New("the watch ended")
)

// needsReload reports whether no watch can go on from the mirror's revision after this error.
func needsReload(err error) bool {
	return errors.Is(err, rpctypes.ErrCompacted) || errors.Is(err, errRolledBack) || errors.Is(err, errCannotApply)
}

// follow keeps the mirror current until ctx ends.
func (s *Store) follow(ctx context.Context) {
	var mustReload bool
	var lastLogged string
	for range every(ctx, watchRetryPause) {
		var err error
		if mustReload {
			err = s.reload(ctx)
		}
		if err == nil {
			err = s.watch(ctx)
			// The next watch would begin after the events of a backlog that was left.
			mustReload = needsReload(err) || s.mirror.hasBacklog(everyRing)
		}
		if ctx.Err() == nil && err.Error() != lastLogged {
			lastLogged = err.Error()
			s.log.Warn("watching etcd again", "after", err)
		}
	}
}

// restartWatch makes the present watch end with a reason.
func (s *Store) restartWatch(why error) {
	if cancel := s.cancelWatch.Load(); cancel != nil {
		(*cancel)(why)
	}
}

// watch applies etcd's events to the mirror, and returns why it has stopped.
func (s *Store) watch(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(clientv3.WithRequireLeader(ctx))
	workers := &backlogWorkers{endWatch: cancel}
	defer workers.Wait()
	defer cancel(nil)
	watcher := s.etcd.Watcher
	if s.embedded == nil {
		watcher = clientv3.NewWatcher(s.etcd) // on a new stream, and so on a member that answers
		defer watcher.Close()
	}
	s.cancelWatch.Store(&cancel)

	// The watch starts at a revision that the mirror already has. If it started at
	// the next, and etcd had been compacted at just that one, etcd would let the
	// watch begin and yet leave out that revision's deletions.
	start := s.mirror.currentRevision()
	alreadyShown := func(event *clientv3.Event) bool { return event.Kv.ModRevision <= start }
	stream := watcher.Watch(ctx, s.prefix+formatKey, s.until(prefixEnd(logArea)), clientv3.WithRev(start))
	for replies := range inBatches(ctx, stream) {
		var events []*clientv3.Event
		for _, reply := range replies {
			if err := reply.Err(); err != nil {
				return errors.Join(err, context.Cause(ctx))
			}
			events = append(events, reply.Events...)
		}
		events = slices.DeleteFunc(events, alreadyShown)
		if len(events) == 0 {
			continue
		}
		// etcd never splits a revision over replies, so each batch ends on a whole state.
		if err := s.applyEvents(ctx, events, workers); err != nil {
			return errors.Join(errCannotApply, err)
		}
	}
	return errors.Join(errWatchStopped, context.Cause(ctx))
}

func (s *Store) applyEvents(ctx context.Context, events []*clientv3.Event, workers *backlogWorkers) error {
	s.mirror.updating.Lock()
	defer s.mirror.updating.Unlock()
	s.applyKeyringEvents(events)
	u := s.newUpdate()
	if err := u.takeAll(ctx, s.setAside(ctx, events, workers)); err != nil {
		return err
	}
	revision := events[len(events)-1].Kv.ModRevision
	return u.publish(ctx, revision, revision)
}

// inBatches yields together the replies that came while the last were being used.
// A snapshot costs as much for one new lease as for a thousand, so a mirror that
// made one for each would fall behind a large fleet that starts at once.
func inBatches(ctx context.Context, stream clientv3.WatchChan) iter.Seq[[]clientv3.WatchResponse] {
	return func(yield func([]clientv3.WatchResponse) bool) {
		waiting := make(chan clientv3.WatchResponse, maxWaitingReplies)
		go func() {
			defer close(waiting)
			for reply := range stream {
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

// reload replaces the mirror by what etcd holds now.
func (s *Store) reload(ctx context.Context) error {
	if err := s.ensureFormat(ctx); err != nil {
		return err
	}
	if err := s.mendLastCommitKey(ctx); err != nil {
		return err
	}
	s.mirror.updating.Lock()
	defer s.mirror.updating.Unlock()
	r := s.newReader()
	results, err := r.readRings(ctx, liveArea)
	if err != nil {
		return err
	}
	// The watch begins at this revision, so it would not show an earlier write to the format key.
	if err := r.checkFormatUnchanged(ctx); err != nil {
		return err
	}
	keyring, err := r.readKeyring(ctx)
	if err != nil {
		return err
	}
	s.publishKeyring(keyring)
	for _, name := range s.mirror.names() {
		if _, stored := results[name]; !stored {
			results[name] = ringResult{} // it is gone
		}
	}
	s.health.noteInterruption() // these may be restored rings, whose old leases have yet to run out
	clear(s.mirror.readAhead)
	s.publish(results, r.revision)
	s.mirror.clearBacklogs()
	return nil
}

// mendLastCommitKey empties that key if someone has deleted it or written to it.
// It leaves a restore's value alone: a restore writes the format key too, which
// fails the commit.
func (s *Store) mendLastCommitKey(ctx context.Context) error {
	found, err := s.get(ctx, lastCommitKey)
	if err != nil {
		return err
	}
	if len(found.Kvs) == 1 && len(found.Kvs[0].Value) == 0 {
		return nil
	}
	_, err = s.begin("").commit(ctx)
	return err
}

// publish puts results in the mirror, and logs each ring that has become damaged or whole.
func (s *Store) publish(results map[string]ringResult, revision int64) {
	if s.embedded != nil {
		s.embedded.noteWritten() // the watch may be ahead of etcd's answer to the writer
	}
	for name, result := range results {
		_, damageBefore := s.Lookup(name)
		switch {
		case damageBefore.sameAs(result.damage):
		case result.damage != nil:
			s.log.Error("ring damaged", "ring", name, "error", result.damage)
		case result.snap != nil:
			s.log.Info("ring mended", "ring", name)
			s.health.noteInterruption() // its nodes could not renew, which must not count against them
		}
	}
	s.mirror.publish(results, revision)
}
