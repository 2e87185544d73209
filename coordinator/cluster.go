package coordinator

import (
	"context"

	"github.com/ringward/ringward/api/wire"
)

// Cluster describes the coordinators, as this one last saw them. It never waits.
func (c *Coordinator) Cluster() wire.Cluster { return c.store.Cluster() }

// CheckCluster is Cluster after asking each member. It needs no quorum.
func (c *Coordinator) CheckCluster() wire.Cluster { return c.store.CheckCluster() }

// LeaderChanges returns how many new leaders this member of an embedded cluster has seen.
func (c *Coordinator) LeaderChanges() int64 { return c.store.LeaderChanges() }

// AddMember adds a member to an embedded cluster. It votes once it has joined and caught up.
func (c *Coordinator) AddMember(ctx context.Context, peer string) (wire.Cluster, error) {
	if err := c.store.AddMember(ctx, peer); err != nil {
		return wire.Cluster{}, err
	}
	return c.CheckCluster(), nil
}

// RemoveMember removes a member from an embedded cluster, unless that would lose the quorum.
func (c *Coordinator) RemoveMember(ctx context.Context, peer string) error {
	return c.store.RemoveMember(ctx, peer)
}
