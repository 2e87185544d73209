package ringstore

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

var (
	errLagging    = errors.New("the watch has fallen behind")
	errRolledBack = errors.New("etcd's revision went back")
	errUnreadable = errors.New("the watch gave what could not be applied")
)

// follow keeps the mirror current until ctx ends.
func (s *Store) follow(ctx context.Context) {
	for afresh := false; ; {
		var err error
		if afresh {
			err = s.reload(ctx)
		}
		if err == nil {
			err = s.watch(ctx)
			afresh = errors.Is(err, rpctypes.ErrCompacted) || errors.Is(err, errRolledBack) || errors.Is(err, errUnreadable)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(250 * time.Millisecond):
			s.log.Warn("watching etcd again", "after", err)
		}
	}
}

func (s *Store) watch(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(clientv3.WithRequireLeader(ctx))
	defer cancel(nil)
	s.contact.rewatch.Store(&cancel)
	revision, _ := s.mirror.at()
	for reply := range s.etcd.Watch(ctx, s.prefix+liveArea, s.until(after(logArea)), clientv3.WithRev(revision+1)) {
		if err := reply.Err(); err != nil {
			return errors.Join(err, context.Cause(ctx))
		}
		if len(reply.Events) == 0 {
			continue
		}
		// etcd never splits a revision over replies, so each ends on a whole state.
		u := s.newUpdate()
		for _, event := range reply.Events {
			revision = event.Kv.ModRevision
			if err := u.take(ctx, event.Kv, event.Type == clientv3.EventTypeDelete, revision); err != nil {
				return errors.Join(errUnreadable, err)
			}
		}
		if err := u.publish(ctx, revision); err != nil {
			return errors.Join(errUnreadable, err)
		}
	}
	return errors.Join(errors.New("the watch ended"), context.Cause(ctx))
}

// reload reads every ring afresh.
func (s *Store) reload(ctx context.Context) error {
	if err := s.claimFormat(ctx); err != nil {
		return err
	}
	found, err := s.get(ctx, liveArea, clientv3.WithPrefix())
	if err != nil {
		return err
	}
	u := s.newUpdate()
	for name := range *s.mirror.rings.Load() {
		u.drafts[name] = new(draft)
	}
	for _, kv := range found.Kvs {
		if err := u.take(ctx, kv, false, found.Header.Revision); err != nil {
			return err
		}
	}
	return u.publish(ctx, found.Header.Revision)
}
