package ringstore

import (
	"context"
	"maps"
	"strings"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

const auditEvery = time.Second

// audit notices when someone damages or mends a checkpoint or a chunk, which
// the mirror does not watch, until ctx ends. Only an external etcd has anyone
// who could.
func (s *Store) audit(ctx context.Context, since int64) {
	var suspects suspects
	var watches sync.WaitGroup
	defer watches.Wait()
	for _, area := range []string{chunkArea, pastArea} {
		watches.Go(func() { s.watchForEdits(ctx, area, since, &suspects) })
	}
	for range every(ctx, auditEvery) {
		if s.Err() != nil {
			continue
		}
		_, damaged := s.List()
		for _, damage := range damaged {
			suspects.add(damage.Ring)
		}
		for name := range maps.Keys(suspects.take()) {
			if s.recheck(ctx, name) != nil {
				suspects.add(name) // the probe reports an outage
			}
		}
	}
}

// suspects are the names of rings to read again.
type suspects struct {
	mu    sync.Mutex
	names map[string]bool
}

func (s *suspects) add(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.names == nil {
		s.names = map[string]bool{}
	}
	s.names[name] = true
}

func (s *suspects) take() map[string]bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	names := s.names
	s.names = nil
	return names
}

// watchForEdits suspects a ring when a key of it is written for a second time,
// which Ringward never does in these areas, or is deleted, which it seldom does.
func (s *Store) watchForEdits(ctx context.Context, area string, since int64, suspects *suspects) {
	for range every(ctx, auditEvery) {
		for reply := range s.etcd.Watch(ctx, s.prefix+area, clientv3.WithPrefix(), clientv3.WithRev(since+1)) {
			since = max(since, reply.CompactRevision-1)
			for _, event := range reply.Events {
				since = event.Kv.ModRevision
				// The key of a chunk goes on with the key that it is part of.
				a := parseKey(strings.TrimPrefix(string(event.Kv.Key[len(s.prefix):]), chunkArea))
				if !event.IsCreate() && (a.area != pastArea || a.leaf == checkpointLeaf) {
					suspects.add(a.ring)
				}
			}
		}
	}
}

// recheck reads a ring afresh, and shows the result only if the mirror is wrong
// about its damage. Until that is known, it does not hold up the mirror.
func (s *Store) recheck(ctx context.Context, name string) error {
	read, err := s.at(0).readRing(ctx, name)
	if err != nil || !s.isNews(name, read) {
		return err
	}
	s.mirror.writing.Lock()
	defer s.mirror.writing.Unlock()
	v := s.at(0)
	read, err = v.readRing(ctx, name)
	mirrored, _ := s.mirror.at()
	if err != nil || !s.isNews(name, read) || v.revision < mirrored {
		return err
	}
	s.mirror.ahead[name] = v.revision
	s.show(map[string]reading{name: read}, mirrored)
	return nil
}

// isNews leaves a ring that has come or gone to the mirror's watch.
func (s *Store) isNews(name string, read reading) bool {
	snap, damage := s.Lookup(name)
	inMirror, inEtcd := snap != nil || damage != nil, read != reading{}
	return inMirror && inEtcd && !damage.sameAs(read.damage)
}
