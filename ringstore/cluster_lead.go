package ringstore

import (
	"context"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// In a cluster no coordinator waits for the leader key to expire. The one whose
// member leads raft overwrites it, and each commit requires that the key is still
// as its leader wrote it. So raft decides how soon there is a new leader, and the
// key decides who may commit.

const checkLeadEvery = 250 * time.Millisecond

// leadWithRaft is Lead for a member of a cluster.
func (s *Store) leadWithRaft(ctx context.Context, lead func(context.Context, Leadership)) error {
	if err := s.cluster.awaitRaftLeadership(ctx); err != nil {
		return err
	}
	electedAt, err := s.takeLeaderKey(ctx)
	if err != nil {
		return err
	}
	leadership := Leadership{stillLeading: []clientv3.Cmp{s.writtenAt(leaderKey, electedAt)}}
	return s.leadWhile(ctx, leadership, lead, func(ctx context.Context) error { return s.watchLeaderKey(ctx, electedAt) })
}

func (c *cluster) awaitRaftLeadership(ctx context.Context) error {
	for {
		changed := c.etcd().LeaderChangedNotify()
		if c.leadsRaft() {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// takeLeaderKey returns the revision at which it wrote the key. It works on a full
// store, so that there is a leader to delete old history.
func (s *Store) takeLeaderKey(ctx context.Context) (electedAt int64, err error) {
	found, err := s.get(ctx, leaderKey)
	if err != nil {
		return 0, err
	}
	// The read needed a quorum, so a member that was replaced before it knows so now.
	if !s.cluster.leadsRaft() {
		return 0, errLeadershipLost
	}
	var seen int64
	if len(found.Kvs) > 0 {
		seen = found.Kvs[0].ModRevision
	}
	t := s.begin("").when(s.writtenAt(leaderKey, seen))
	t.evenIfFull = true
	return t.send(ctx, clientv3.OpPut(s.prefix+leaderKey, s.id))
}

// watchLeaderKey returns once the leadership is lost, or ctx ends.
func (s *Store) watchLeaderKey(ctx context.Context, electedAt int64) error {
	for range every(ctx, checkLeadEvery) {
		if !s.cluster.leadsRaft() {
			return errLeadershipLost
		}
		// The member may have lost raft's leadership and won it back since the last look.
		attempt, cancel := context.WithTimeout(ctx, checkLeadEvery)
		found, err := s.get(attempt, leaderKey)
		cancel()
		if err == nil && (len(found.Kvs) == 0 || found.Kvs[0].ModRevision != electedAt) {
			return errLeadershipLost
		}
	}
	return nil
}

// followRaftLeader begins a new era at each new leader, which restarts the calls
// that went to the last. It ends the cluster's life if etcd stops.
func (c *cluster) followRaftLeader() {
	server := c.etcd()
	changed := server.LeaderChangedNotify()
	for {
		select {
		case <-changed:
			changed = server.LeaderChangedNotify()
			c.leaderChanges.Add(1)
			c.store.beginEra()
		case <-server.StoppingNotify():
			c.end(c.checkNotRemoved())
			return
		case <-c.life.Done():
			return
		}
	}
}

// handOver gives raft's leadership to another member that is up, if this one has it.
func (c *cluster) handOver(ctx context.Context) {
	if !c.leadsRaft() {
		return
	}
	server := c.etcd()
	for _, m := range c.poll() {
		mayLead := m.up() && !m.IsLearner && m.ID != server.MemberID()
		if !mayLead || !c.leadsRaft() {
			continue
		}
		attempt, cancel := context.WithTimeout(ctx, 2*electionTimeout)
		err := server.MoveLeader(attempt, uint64(server.MemberID()), uint64(m.ID))
		cancel()
		if err == nil {
			c.log.Info("handed the leadership over", "peer", m.address)
		}
	}
}
