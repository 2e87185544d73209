package ringstore

import (
	"context"
	"fmt"
	"slices"

	"github.com/ringward/ringward/ringstore/internal/datadir"
)

// The only member of a cluster is its own quorum, so raft does not keep it from
// serving beside another cluster with the same rings. It may be a copy of a data
// directory, a snapshot from before its cluster grew, or one of two restores.

// checkNotAnothersCopy refuses the data of another member that is still expected to run.
func (c *cluster) checkNotAnothersCopy(record datadir.Membership) error {
	e := c.store.embedded
	for _, seed := range c.withoutSelf(c.Seeds) {
		if e.isMember() && record.PeerURL == c.url(seed) {
			return fmt.Errorf("data directory %s belongs to the member at %s, so they would be two clusters. If it is a copy, empty it: a new member is sent the data. If that member has moved here, take %[2]s out of --cluster", e.dir, seed)
		}
	}
	return nil
}

// checkNoRival is for a member that has data and is about to start. It passes over
// a member that was removed, which has data and can never have a quorum.
func (c *cluster) checkNoRival(ctx context.Context, other answer) error {
	if !c.record.Load().Alone() || !other.hasData() {
		return nil
	}
	neverWasMember := !c.store.embedded.isMember()
	if neverWasMember || other.Alone || c.hasQuorum(ctx, other) {
		return c.twoClusters(other)
	}
	return nil
}

// checkNotOutgrown stops an old copy that started while the rest of its cluster was away.
func (c *cluster) checkNotOutgrown() error {
	if !c.record.Load().Alone() {
		return nil
	}
	others := c.askAll(c.life, c.withoutSelf(c.Seeds))
	i := slices.IndexFunc(others, func(other answer) bool {
		sameOrigin := other.ClusterID == c.record.Load().ClusterID
		return sameOrigin && !other.Alone && c.hasQuorum(c.life, other)
	})
	if i >= 0 && c.record.Load().Alone() { // that one may have joined this one meanwhile
		return c.twoClusters(others[i])
	}
	return nil
}

func (c *cluster) hasQuorum(ctx context.Context, other answer) bool {
	_, err := c.askMembers(ctx, other)
	return err == nil
}

func (c *cluster) twoClusters(other answer) error {
	return fmt.Errorf("data directory %s holds the data of a coordinator that ran alone or a restored backup, and %s has data too, so they would be two clusters. To keep this one, stop the others and empty their data directories. To keep the other, empty this directory. Then start them, and each empty one says how it joins", c.store.embedded.dir, other.address)
}
