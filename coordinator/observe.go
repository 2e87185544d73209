package coordinator

import (
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/transition"
)

// Damage is why a ring cannot be read.
type Damage = ringstore.Damage

// States returns every ring as this coordinator last saw it. It does not ask
// etcd, so that monitoring works during an outage.
func (c *Coordinator) States() (states []*transition.State, damaged []*Damage) {
	snaps, damaged := c.store.List()
	for _, snap := range snaps {
		states = append(states, &snap.State)
	}
	return states, damaged
}

// Full says why nothing new can be stored, or is nil.
func (c *Coordinator) Full() error { return c.store.Full() }

// Usage returns the bytes that the embedded etcd holds, and its quota, or zeros.
func (c *Coordinator) Usage() (used, quota int64) { return c.store.Usage() }

// MaxWatchers returns how many watchers there may be.
func (c *Coordinator) MaxWatchers() int { return c.config.MaxWatchers }
