package ringstore

import (
	"context"
	"sync"

	"golang.org/x/sync/singleflight"

	"github.com/ringward/ringward/internal/refusal"
)

// sharedSyncs lets calls of Sync share reads of etcd. One read runs at a time,
// and all who arrive during it share the next.
type sharedSyncs struct {
	next    singleflight.Group
	running sync.Mutex
}

// Sync returns once the mirror shows every write that any coordinator had
// answered when it was called.
func (s *Store) Sync(ctx context.Context) error { return s.SyncRing(ctx, everyRing) }

// SyncRing is Sync for the writes to one ring. It does not wait for another ring's large epoch.
func (s *Store) SyncRing(ctx context.Context, name string) error {
	if s.onlyWriter {
		return nil
	}
	if err := s.Err(); err != nil {
		return err
	}
	read := s.syncs.next.DoChan("", func() (any, error) {
		s.syncs.running.Lock()
		defer s.syncs.running.Unlock()
		// Whoever comes from here on may have been told of a write that this read misses.
		s.syncs.next.Forget("")
		shared, cancel := context.WithTimeout(context.WithoutCancel(ctx), probeTimeout)
		defer cancel()
		return nil, s.catchUp(shared)
	})
	select {
	case result := <-read:
		if result.Err != nil {
			return result.Err
		}
		return s.mirror.awaitBacklog(ctx, name)
	case <-ctx.Done():
		return refusal.Unavailable.Wrap(ctx.Err())
	}
}

// catchUp waits for the watch to pass the last commit. etcd's own revision
// would not do: on a shared etcd it counts writes that the watch never sees.
func (s *Store) catchUp(ctx context.Context) error {
	mirrored := s.mirror.currentRevision()
	found, err := s.get(ctx, lastCommitKey)
	if err != nil {
		return err
	}
	if found.Header.Revision < mirrored || len(found.Kvs) == 0 {
		s.restartWatch(errRolledBack)
		return refusal.Unavailable.Wrap(errRolledBack)
	}
	lastCommit := found.Kvs[0]
	if len(lastCommit.Value) > 0 {
		return errRestoring
	}
	return s.mirror.await(ctx, lastCommit.ModRevision)
}
