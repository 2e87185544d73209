package ringstore

import (
	"context"
	"iter"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringward/ringward/internal/refusal"
)

// mirror holds each ring's newest snapshot, or else its damage.
type mirror struct {
	// rings is read without a lock, so it is replaced and never modified.
	rings atomic.Pointer[ringSlots]

	// updating is held from reading etcd until publishing what was read.
	updating sync.Mutex
	// readAhead has the revision of each ring that was read on its own, ahead of the
	// watch. The ring's events up to there must be skipped. updating guards it.
	readAhead map[string]int64

	mu       sync.Mutex
	damaged  map[string]*Damage
	backlogs map[string]*backlog
	revision int64
	// These are closed and replaced: with each revision, and when a ring comes or goes.
	advanced, addedOrRemoved chan struct{}
}

// ringSlots has a slot for each ring's snapshot, so that a new snapshot needs no new map.
type ringSlots map[string]*atomic.Pointer[Snapshot]

// ringResult is what a ring's keys amount to. With neither field, there is no such ring.
type ringResult struct {
	snap   *Snapshot
	damage *Damage
}

func (r ringResult) exists() bool { return r.snap != nil || r.damage != nil }

func (m *mirror) init() {
	m.rings.Store(&ringSlots{})
	m.readAhead = map[string]int64{}
	m.damaged = map[string]*Damage{}
	m.backlogs = map[string]*backlog{}
	m.advanced = make(chan struct{})
	m.addedOrRemoved = make(chan struct{})
}

// Snapshot returns a ring as the mirror has it, or nil if it is absent or damaged.
// Call Sync first to be sure that it is no older than anything that has been answered.
func (s *Store) Snapshot(name string) *Snapshot {
	if slot := (*s.mirror.rings.Load())[name]; slot != nil {
		return slot.Load()
	}
	return nil
}

// Lookup is Snapshot for a caller who must not take a damaged ring for an absent one.
func (s *Store) Lookup(name string) (*Snapshot, *Damage) {
	if snap := s.Snapshot(name); snap != nil {
		return snap, nil
	}
	s.mirror.mu.Lock()
	defer s.mirror.mu.Unlock()
	return s.Snapshot(name), s.mirror.damaged[name]
}

// List returns every ring, whole or damaged, in no order.
func (s *Store) List() ([]*Snapshot, []*Damage) {
	s.mirror.mu.Lock()
	defer s.mirror.mu.Unlock()
	return slices.Collect(s.Snapshots()), slices.Collect(maps.Values(s.mirror.damaged))
}

// Snapshots yields every ring that is not damaged, in no order.
func (s *Store) Snapshots() iter.Seq[*Snapshot] {
	return func(yield func(*Snapshot) bool) {
		for _, slot := range *s.mirror.rings.Load() {
			snap := slot.Load()
			if snap == nil {
				continue // it has just gone
			}
			if !yield(snap) {
				return
			}
		}
	}
}

// NumRings returns the number of rings that are not damaged.
func (s *Store) NumRings() int { return len(*s.mirror.rings.Load()) }

// RingsAddedOrRemoved returns a channel that is closed when next a ring is
// created, deleted, damaged or mended.
func (s *Store) RingsAddedOrRemoved() <-chan struct{} {
	s.mirror.mu.Lock()
	defer s.mirror.mu.Unlock()
	return s.mirror.addedOrRemoved
}

// names returns those of all rings, whole or damaged.
func (m *mirror) names() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	names := slices.Collect(maps.Keys(m.damaged))
	return slices.AppendSeq(names, maps.Keys(*m.rings.Load()))
}

// publish shows new results, and only then wakes those who wait. So whoever is
// woken finds the news in a lookup too.
func (m *mirror) publish(results map[string]ringResult, revision int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	slots := *m.rings.Load()
	addedOrRemoved := slots.addsOrRemoves(results)
	if addedOrRemoved {
		slots = maps.Clone(slots)
	}
	successors := make(map[*Snapshot]*Snapshot, len(results))
	for name, result := range results {
		delete(m.damaged, name)
		if result.damage != nil {
			m.damaged[name] = result.damage
		}
		if old := slots.swap(name, result.snap); old != nil {
			successors[old] = result.snap
		}
	}
	m.rings.Store(&slots)

	for old, successor := range successors {
		old.supersede(successor)
	}
	if revision != sameRevision {
		m.revision = revision
	}
	m.wake()
	if addedOrRemoved {
		close(m.addedOrRemoved)
		m.addedOrRemoved = make(chan struct{})
	}
}

func (slots ringSlots) addsOrRemoves(results map[string]ringResult) bool {
	for name, result := range results {
		hasSlot, needsSlot := slots[name] != nil, result.snap != nil
		if hasSlot != needsSlot {
			return true
		}
	}
	return false
}

// swap sets a ring's snapshot, or with nil removes the ring, and returns the one
// before. It writes to the map only if the ring is added or removed.
func (slots ringSlots) swap(name string, snap *Snapshot) (old *Snapshot) {
	slot := slots[name]
	switch {
	case slot == nil && snap == nil:
		return nil
	case slot == nil:
		slot = new(atomic.Pointer[Snapshot])
		slots[name] = slot
	case snap == nil:
		delete(slots, name)
	}
	return slot.Swap(snap)
}

// wake makes those who wait look again. The caller holds mu.
func (m *mirror) wake() {
	close(m.advanced)
	m.advanced = make(chan struct{})
}

func (m *mirror) currentRevision() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.revision
}

// await returns once the watch has passed a revision at which a watched key was written.
func (m *mirror) await(ctx context.Context, revision int64) error {
	return m.awaitUntil(ctx, callTimeout, func() bool { return m.revision >= revision })
}

// awaitUntil calls done with mu held.
func (m *mirror) awaitUntil(ctx context.Context, timeout time.Duration, done func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for {
		m.mu.Lock()
		reached := done()
		advanced := m.advanced
		m.mu.Unlock()
		if reached {
			return nil
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return refusal.Unavailable.Errorf("this coordinator has fallen behind etcd; repeating the request is harmless (%w)", ctx.Err())
		}
	}
}
