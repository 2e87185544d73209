package coordinator

import (
	"iter"

	"github.com/ringward/ringward/transition"
)

// States yields every ring as this coordinator last saw it. It does not ask
// etcd, so that monitoring works during an outage.
func (c *Coordinator) States() iter.Seq[*transition.State] {
	return func(yield func(*transition.State) bool) {
		for snap := range c.store.Snapshots() {
			if !yield(&snap.State) {
				return
			}
		}
	}
}

// Full says why nothing new can be stored, or is nil.
func (c *Coordinator) Full() error { return c.store.Full() }

// Usage returns the bytes that the embedded etcd holds, and its quota, or zeros.
func (c *Coordinator) Usage() (used, quota int64) { return c.store.Usage() }

// MaxWatchers returns how many watchers there may be.
func (c *Coordinator) MaxWatchers() int { return c.config.MaxWatchers }
