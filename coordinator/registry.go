package coordinator

import (
	"context"

	"github.com/ringward/ringward/ringstore"
)

// Registry is the coordinators that run on the store.
type Registry = ringstore.Registry

// Coordinators returns those that run now, this one included.
func (c *Coordinator) Coordinators(ctx context.Context) (*Registry, error) {
	if err := c.store.Err(); err != nil {
		return nil, err
	}
	return c.store.ReadRegistry(ctx)
}

// RecentCoordinators is Coordinators as of about a second ago. It never waits.
func (c *Coordinator) RecentCoordinators() *Registry { return c.store.Registry() }
