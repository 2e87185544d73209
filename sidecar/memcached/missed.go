package memcached

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

// mostMissedWrites is how many keys are remembered for one server.
const mostMissedWrites = 100_000

// missedWrites are the keys whose writes failed. Applications seldom retry a write to
// a cache, so the entries that those were to replace are deleted when the server is back.
type missedWrites struct {
	mu   sync.Mutex
	keys map[string]bool
	// deleting are the keys that deleteFrom has taken, until it returns.
	deleting map[string]bool
	// hasAny spares requests the lock while both maps are empty.
	hasAny atomic.Bool
	// overflows is above zero if keys were forgotten. Then all entries are leftovers.
	overflows atomic.Int64
}

func (m *missedWrites) add(key []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.keys) >= mostMissedWrites {
		m.overflows.Add(1)
		m.keys = nil
	}
	if m.keys == nil {
		m.keys = map[string]bool{}
	}
	m.keys[string(key)] = true
	m.hasAny.Store(true)
}

// has reports whether a key has yet to be deleted.
func (m *missedWrites) has(key []byte) bool {
	if !m.hasAny.Load() {
		return false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.keys[string(key)] || m.deleting[string(key)]
}

// deleteFrom deletes the keys from their server, and forgets those that it has deleted.
func (m *missedWrites) deleteFrom(l *link) error {
	m.mu.Lock()
	keys := slices.Collect(maps.Keys(m.keys))
	m.deleting, m.keys = m.keys, nil
	m.mu.Unlock()
	defer func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.deleting = nil
		m.hasAny.Store(len(m.keys) > 0)
	}()
	for some := range slices.Chunk(keys, windowSize) {
		var c call
		for _, key := range some {
			c.addf("md %s\r\n", key)
		}
		if err := l.do(&c); err != nil {
			for _, key := range keys {
				m.add([]byte(key))
			}
			return err
		}
	}
	return nil
}
