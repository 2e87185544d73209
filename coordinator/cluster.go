package coordinator

import "github.com/ringward/ringward/api/wire"

// Cluster describes the coordinators, as this one sees them. It needs no quorum.
func (c *Coordinator) Cluster() wire.Cluster { return c.store.Cluster() }
