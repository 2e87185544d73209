package ringstore

import (
	"bytes"
	"context"
	"errors"
	"math"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// A value that is stored in chunks can take seconds to read and apply. Its ring's
// events then go to a backlog, which a goroutine of its own works off in order,
// while the watch goes on with the other rings. So each snapshot still shows a
// prefix of its ring's history, but the mirror's revision says nothing about a
// ring that has a backlog: wait for a ring with awaitRing.

// backlog is the events of one ring that the watch has passed and the mirror does
// not show yet. The mirror's mu guards it.
type backlog struct {
	// since is the revision of the first of them.
	since int64
	// waiting are those that its goroutine has yet to take up.
	waiting []*clientv3.Event
}

// backlogTimeout is long, since a backlog is work under way and no sign of an outage.
// A leader that gave up on its commit would build the same large epoch a second time.
const backlogTimeout = time.Minute

// everyRing stands in for a ring's name, which is never empty.
const everyRing = ""

// sameRevision publishes readings without moving the mirror's revision.
const sameRevision = 0

// backlogWorkers are the goroutines of one watch's backlogs. One that fails ends
// the watch, and leaves its backlog for reload to clear.
type backlogWorkers struct {
	sync.WaitGroup
	endWatch context.CancelCauseFunc
}

// setAside adds to the backlogs the events that belong there, and returns the rest.
// It drops those that the mirror already shows. The caller holds mirror.updating.
func (s *Store) setAside(ctx context.Context, events []*clientv3.Event, workers *backlogWorkers) (rest []*clientv3.Event) {
	m := &s.mirror
	m.mu.Lock()
	defer m.mu.Unlock()
	byRing, costly := map[string][]*clientv3.Event{}, map[string]bool{}
	for _, event := range events {
		key := s.parse(event.Kv.Key)
		switch {
		case !key.mirrored():
			rest = append(rest, event)
		case event.Kv.ModRevision > m.readAhead[key.ring]:
			byRing[key.ring] = append(byRing[key.ring], event)
			if bytes.HasPrefix(event.Kv.Value, []byte(chunkMark)) {
				costly[key.ring] = true
			}
		}
	}
	for name, events := range byRing {
		b := m.backlogs[name]
		switch {
		case b != nil:
			b.waiting = append(b.waiting, events...)
		case costly[name]:
			m.backlogs[name] = &backlog{since: events[0].Kv.ModRevision, waiting: events}
			workers.Go(func() {
				if err := s.workOff(ctx, name); err != nil {
					workers.endWatch(errors.Join(errCannotApply, err))
				}
			})
		default:
			rest = append(rest, events...)
		}
	}
	return rest
}

// workOff shows a ring's backlog until there is none. Nothing else publishes the ring meanwhile.
func (s *Store) workOff(ctx context.Context, name string) error {
	for {
		events := s.mirror.nextOfBacklog(name)
		if len(events) == 0 {
			return nil
		}
		u, began := s.newUpdate(), time.Now()
		if err := u.takeAll(ctx, events); err != nil {
			return err
		}
		snap := s.Snapshot(name)
		if snap != nil && snap.Ring.Settings().Leased() && time.Since(began) > maxProbeGap {
			s.health.noteInterruption() // its nodes' calls had to wait, which must not count against them
		}
		if err := u.publish(ctx, events[len(events)-1].Kv.ModRevision, sameRevision); err != nil {
			return err
		}
	}
}

// nextOfBacklog notes that the events it last returned are shown, and returns those
// that have come since. If there are none, the backlog ends.
func (m *mirror) nextOfBacklog(name string) []*clientv3.Event {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.wake()
	events := m.backlogs[name].waiting
	if len(events) == 0 {
		delete(m.backlogs, name)
		return nil
	}
	m.backlogs[name] = &backlog{since: events[0].Kv.ModRevision}
	return events
}

// clearBacklogs is for a mirror that has just been replaced.
func (m *mirror) clearBacklogs() {
	m.mu.Lock()
	defer m.mu.Unlock()
	clear(m.backlogs)
	m.wake()
}

// hasBacklog takes a ring's name or everyRing.
func (m *mirror) hasBacklog(name string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.lacksEventsUpTo(name, math.MaxInt64)
}

// lacksEventsUpTo reports whether a ring's backlog begins at or before a revision. The caller holds mu.
func (m *mirror) lacksEventsUpTo(name string, revision int64) bool {
	for ring, b := range m.backlogs {
		if (name == everyRing || name == ring) && b.since <= revision {
			return true
		}
	}
	return false
}

// awaitRing is await, and also waits for a ring's backlog up to that revision.
func (m *mirror) awaitRing(ctx context.Context, name string, revision int64) error {
	if err := m.await(ctx, revision); err != nil {
		return err
	}
	return m.awaitUntil(ctx, backlogTimeout, func() bool { return !m.lacksEventsUpTo(name, revision) })
}

// awaitBacklog returns once a ring shows every event that the watch has passed.
func (m *mirror) awaitBacklog(ctx context.Context, name string) error {
	return m.awaitRing(ctx, name, m.currentRevision())
}

// catchUpWith is catchUp for a caller who goes on to read a ring.
func (s *Store) catchUpWith(ctx context.Context, name string) error {
	if err := s.catchUp(ctx); err != nil {
		return err
	}
	return s.mirror.awaitBacklog(ctx, name)
}
