package ringstore_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/internal/addrtest"
	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringtest"
)

// members are the stores of an embedded cluster, in this process.
type members struct {
	t       *testing.T
	configs []ringstore.Config
	stores  []*store
}

func newMembers(t *testing.T) *members {
	m := &members{t: t, stores: make([]*store, 3)}
	peers := []string{addrtest.Free(t), addrtest.Free(t), addrtest.Free(t)}
	slices.Sort(peers)
	for _, peer := range peers {
		m.configs = append(m.configs, ringstore.Config{DataDir: t.TempDir(), Cluster: ringstore.ClusterConfig{Peer: peer, Seeds: peers}})
	}
	return m
}

// open opens some of the stores at once, since each may wait for the others.
func (m *members) open(which ...int) *members {
	var opening sync.WaitGroup
	for _, i := range which {
		opening.Go(func() {
			s, err := ringstore.Open(ringtest.Context(m.t), m.configs[i])
			if assert.NoError(m.t, err) {
				m.stores[i] = &store{Store: s, t: m.t, close: sync.OnceFunc(s.Close)}
				m.t.Cleanup(m.stores[i].close)
			}
		})
	}
	opening.Wait()
	require.False(m.t, m.t.Failed())
	return m
}

// leader returns the index of the member that leads raft, as the one at an index sees it.
func (m *members) leader(seenBy int) (index int) {
	ringtest.Eventually(m.t, "a leader", func() bool {
		index = slices.IndexFunc(m.stores[seenBy].Cluster().Members, func(m wire.ClusterMember) bool { return m.Leader })
		return index >= 0
	})
	return index
}

func TestAReplacedLeaderOfAClusterCommitsNothing(t *testing.T) {
	t.Parallel()
	m := newMembers(t).open(0, 1, 2)
	first := m.leader(0)
	old := m.stores[first]
	leadership, leading := old.lead()
	old.create("a")
	old.advance(leadership, "a", 1)

	ringtest.Eventually(t, "another leader", func() bool {
		old.HandOver(t.Context())
		return m.leader(first) != first
	})
	successor := m.stores[m.leader(first)]
	next, _ := successor.lead()
	snap := old.synced("a")
	require.ErrorIs(t, old.Commit(t.Context(), leadership, snap, nextStep(t, snap, 1, 1)), ringstore.ErrStale)
	<-leading.Done()
	successor.advance(next, "a", 1)
}

func TestOneFullMemberFillsTheCluster(t *testing.T) {
	t.Parallel()
	m := newMembers(t)
	m.configs[2].Quota = ringstore.MinQuota
	m.open(0, 1, 2)
	s := m.stores[0]
	s.create("a")
	for range ringstore.MinQuota>>20 + 1 {
		require.NoError(t, s.PutFiller(t.Context(), strings.Repeat("x", 1<<20)))
	}
	ringtest.Eventually(t, "the others to know", func() bool { return s.Full() != nil && m.stores[1].Full() != nil })
	snap := s.synced("a")
	err := s.Commit(t.Context(), ringstore.Leadership{}, snap, nextStep(t, snap, 1, 1))
	require.ErrorIs(t, err, refusal.Full)
	require.ErrorContains(t, err, "on member "+m.configs[2].Cluster.Peer)
	require.Equal(t, wire.ClusterDegraded, s.CheckCluster().State)
	m.stores[m.leader(0)].lead() // or nobody would delete old history

	m.stores[2].close()
	ringtest.Eventually(t, "room without that member", func() bool { return s.Full() == nil })
	m.configs[2].Quota = 0
	m.open(2)
	m.stores[2].requireHolds(s.advance(ringstore.Leadership{}, "a", 1))
}

func TestAFullClusterKeepsItsLeasesAndHasAWayOut(t *testing.T) {
	t.Parallel()
	m := newMembers(t)
	for i := range m.configs {
		m.configs[i].Quota = ringstore.MinQuota
	}
	s := m.open(0, 1, 2).stores[0]
	id := s.createWithLease(time.Minute)
	answered := s.advance(ringstore.Leadership{}, "a", 1)
	s.create("large")
	s.overfill("large")
	requireFullAndServing := func() {
		t.Helper()
		for _, member := range m.stores {
			ringtest.Eventually(t, "the store to be full", func() bool { return member.Full() != nil })
			_, err := member.Grant(t.Context(), member.synced("a"), "other", lease.Claim{})
			require.ErrorIs(t, err, refusal.Full)
			require.NoError(t, member.Renew(t.Context(), "a", "n", id))
			member.requireHolds(answered)
		}
	}
	requireFullAndServing()

	// As a leader does that was paused.
	s.dropLease()
	s.awaitLapse()
	require.NoError(t, s.Renew(t.Context(), "a", "n", id))

	leader := m.leader(0)
	m.stores[leader].close()
	s = m.open(leader).stores[leader]
	requireFullAndServing()

	require.NoError(t, s.Delete(t.Context(), s.Snapshot("large")))
	for _, member := range m.stores {
		ringtest.Eventually(t, "room", func() bool {
			snap := member.synced("a")
			return member.Commit(t.Context(), ringstore.Leadership{}, snap, nextStep(t, snap, 1, 1)) == nil
		})
	}
}

func TestAMemberFarBehindIsSentTheDatabase(t *testing.T) {
	t.Parallel()
	m := newMembers(t).open(0, 1, 2)
	s, behind := m.stores[0], m.configs[2]
	s.create("a")
	m.stores[2].close()
	database := filepath.Join(behind.DataDir, "etcd.member/member/snap/db")
	oldDatabase, err := os.ReadFile(database)
	require.NoError(t, err)
	newest := s.advance(ringstore.Leadership{}, "a", 3)
	var writing sync.WaitGroup
	for range 10 {
		writing.Go(func() {
			for range 70 {
				ringtest.Eventually(t, "a write", func() bool { return s.PutFiller(t.Context(), "x") == nil })
			}
		})
	}
	writing.Wait()
	m.open(2).stores[2].requireHolds(newest)
	m.stores[2].close()

	// As after a crash between the log's record of the new database and its renaming.
	snapshots, err := filepath.Glob(filepath.Join(filepath.Dir(database), "*.snap"))
	require.NoError(t, err)
	require.Len(t, snapshots, 1, "it was sent the database")
	var term, index uint64
	_, err = fmt.Sscanf(filepath.Base(snapshots[0]), "%x-%x.snap", &term, &index)
	require.NoError(t, err)
	aside := filepath.Join(t.TempDir(), "db")
	require.NoError(t, os.Rename(database, aside))
	require.NoError(t, os.WriteFile(database, oldDatabase, 0o600))
	_, err = ringstore.Open(ringtest.Context(t), behind)
	require.ErrorContains(t, err, "is older than the log")
	require.ErrorContains(t, err, "it says how to replace it")
	require.NoError(t, os.Rename(aside, filepath.Join(filepath.Dir(database), fmt.Sprintf("%016x.snap.db", index))))
	m.open(2).stores[2].requireHolds(newest)
	m.stores[2].close()

	// Without its log it would vote again, under the same id.
	require.NoError(t, os.RemoveAll(filepath.Join(behind.DataDir, "etcd.member/member/wal")))
	_, err = ringstore.Open(ringtest.Context(t), behind)
	require.ErrorContains(t, err, "is damaged")
}

func TestTheOnlyMemberMayRunAloneAgain(t *testing.T) {
	t.Parallel()
	lone := ringstore.Config{DataDir: t.TempDir()}
	member := lone
	member.Cluster.Peer = addrtest.Free(t)
	s := open(t, lone)
	s.create("a")
	require.ErrorContains(t, s.AddMember(t.Context(), addrtest.Free(t)), "restarted with --peer")
	s.close()

	s = open(t, member)
	require.False(t, s.OnlyWriter())
	require.ErrorContains(t, s.RemoveMember(t.Context(), member.Cluster.Peer), "the only member that votes")
	learner := addrtest.Free(t)
	require.NoError(t, s.AddMember(t.Context(), learner))
	s.close()
	_, err := ringstore.Open(t.Context(), lone)
	require.ErrorContains(t, err, "belongs to a member of a cluster")

	s = open(t, member)
	require.NoError(t, s.RemoveMember(t.Context(), learner))
	s.close()
	s = open(t, lone)
	require.True(t, s.OnlyWriter())
	require.NotNil(t, s.Snapshot("a"))
	s.close()

	record := filepath.Join(lone.DataDir, "etcd/cluster.json")
	require.NoError(t, os.WriteFile(record, []byte(`{"format": 2}`), 0o600))
	_, err = ringstore.Open(context.Background(), member)
	require.ErrorContains(t, err, "has format 2")
}

// The log of such a store begins with a member at an address that was never bound,
// and is too long for a new member to get in one message.
func TestALoneStoreWithALongLogGrows(t *testing.T) {
	t.Parallel()
	m := newMembers(t)
	lone := open(t, ringstore.Config{DataDir: m.configs[1].DataDir})
	lone.create("a")
	for range 3 {
		require.NoError(t, lone.PutFiller(t.Context(), strings.Repeat("x", 1<<20)))
	}
	newest := lone.advance(ringstore.Leadership{}, "a", 3)
	lone.close()

	first := m.open(1).stores[1]
	for _, config := range m.configs {
		require.NoError(t, first.AddMember(t.Context(), config.Cluster.Peer))
	}
	m.open(0, 2)
	first.close()
	m.stores[0].requireHolds(newest)
	m.stores[2].requireHolds(newest)
}

func TestAWriteOutlivesTheLeaderThatItWentTo(t *testing.T) {
	t.Parallel()
	m := newMembers(t).open(0, 1, 2)
	m.stores[0].create("a")
	leader := m.leader(0)
	follower := m.stores[(leader+1)%3]
	follower.synced("a")
	m.stores[leader].Mute()
	follower.advance(ringstore.Leadership{}, "a", 1)
}
