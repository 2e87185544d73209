package ringstore

import (
	"context"
	"iter"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ringward/ringward/internal/refusal"
)

// mirror holds each ring's newest snapshot, or else its damage.
type mirror struct {
	rings atomic.Pointer[map[string]*atomic.Pointer[Snapshot]]

	// writing is held from reading etcd until publishing what was read.
	writing sync.Mutex
	// ahead has the revision of each ring that was read on its own, ahead of the
	// watch, whose events up to there it already shows. writing guards it.
	ahead map[string]int64

	mu       sync.Mutex
	damaged  map[string]*Damage
	revision int64
	advanced chan struct{} // closed and replaced with each revision
	renamed  chan struct{} // closed and replaced when a ring comes or goes
}

func (m *mirror) init() {
	m.rings.Store(&map[string]*atomic.Pointer[Snapshot]{})
	m.ahead, m.damaged = map[string]int64{}, map[string]*Damage{}
	m.advanced, m.renamed = make(chan struct{}), make(chan struct{})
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

func (m *mirror) names() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.AppendSeq(slices.Collect(maps.Keys(m.damaged)), maps.Keys(*m.rings.Load()))
}

// RingsAddedOrRemoved returns a channel that is closed when next a ring comes or goes.
func (s *Store) RingsAddedOrRemoved() <-chan struct{} {
	s.mirror.mu.Lock()
	defer s.mirror.mu.Unlock()
	return s.mirror.renamed
}

// Snapshots yields every ring, in no order.
func (s *Store) Snapshots() iter.Seq[*Snapshot] {
	return func(yield func(*Snapshot) bool) {
		for _, slot := range *s.mirror.rings.Load() {
			if snap := slot.Load(); snap != nil && !yield(snap) {
				return
			}
		}
	}
}

// NumRings returns the number of rings.
func (s *Store) NumRings() int { return len(*s.mirror.rings.Load()) }

// publish shows new readings, and only then wakes those who wait.
func (m *mirror) publish(changed map[string]reading, revision int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	rings, renamed := *m.rings.Load(), false
	replaced := make(map[*Snapshot]*Snapshot, len(changed))
	for name, read := range changed {
		delete(m.damaged, name)
		if read.damage != nil {
			m.damaged[name] = read.damage
		}
		snap := read.snap
		slot := rings[name]
		if (slot == nil) != (snap == nil) && !renamed {
			rings, renamed = maps.Clone(rings), true
		}
		if slot == nil {
			slot = new(atomic.Pointer[Snapshot])
		}
		if old := slot.Swap(snap); old != nil {
			replaced[old] = snap
		}
		switch {
		case !renamed:
		case snap == nil:
			delete(rings, name)
		default:
			rings[name] = slot
		}
	}
	m.rings.Store(&rings)
	for old, snap := range replaced {
		// A record is linked to its successor as soon as that is read; watchers
		// are let on only now, so that none is ahead of a lookup.
		for r := old.Recent[len(old.Recent)-1]; r != nil && (snap == nil || r != snap.Recent[len(snap.Recent)-1]); r = r.Next {
			close(r.Done)
		}
		close(old.superseded)
	}
	m.revision = revision
	close(m.advanced)
	m.advanced = make(chan struct{})
	if renamed {
		close(m.renamed)
		m.renamed = make(chan struct{})
	}
}

func (m *mirror) at() (int64, <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.revision, m.advanced
}

// await returns once the mirror shows a revision at which a watched key was written.
func (m *mirror) await(ctx context.Context, revision int64) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		at, advanced := m.at()
		if at >= revision {
			return nil
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return refusal.Unavailable.Errorf("this coordinator has fallen behind etcd; repeating the request is harmless (%w)", ctx.Err())
		}
	}
}
