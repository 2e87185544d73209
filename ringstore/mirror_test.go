package ringstore_test

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringtest"
)

func TestSyncShowsAnothersWrite(t *testing.T) {
	t.Parallel()
	m := etcdtest.Lone(t)
	writer, reader := open(t, configFor(m)), open(t, configFor(m))
	leadership, _ := writer.lead()
	writer.create("a")
	for i := range 30 {
		if i%10 == 0 {
			reader.BreakWatch()
		}
		epoch := writer.advance(leadership, "a", 1).Epoch()
		require.Equal(t, epoch, reader.synced("a").Ring.Epoch())
	}
}

func TestRecordsFormOneChain(t *testing.T) {
	t.Parallel()
	s := open(t, ringstore.Config{DataDir: t.TempDir()})
	s.create("a")
	var watchers sync.WaitGroup
	for range 20 {
		snap := s.Snapshot("a")
		watchers.Go(func() {
			at := snap.Recent[len(snap.Recent)-1]
			for {
				<-at.Done
				if at.Next == nil {
					break
				}
				assert.Equal(t, at.Epoch+1, at.Next.Epoch)
				at = at.Next
				if now := s.Snapshot("a"); now != nil {
					assert.GreaterOrEqual(t, now.Ring.Epoch(), at.Epoch, "a watcher is ahead of lookups")
				}
			}
			assert.EqualValues(t, 301, at.Epoch)
		})
		s.advance(ringstore.Leadership{}, "a", 15)
	}
	require.NoError(t, s.Delete(t.Context(), s.Snapshot("a")))
	watchers.Wait()
}

func TestCompactionUnderTheWatch(t *testing.T) {
	t.Parallel()
	m := etcdtest.Lone(t)
	etcd, writer, link := m.Client(), open(t, configFor(m)), etcdtest.NewLink(t, m.Addr)
	reader := open(t, ringstore.Config{Endpoints: []string{link.URL}})
	leadership, _ := writer.lead()
	compact := func() {
		found, err := etcd.Get(t.Context(), "any")
		require.NoError(t, err)
		_, err = etcd.Compact(t.Context(), found.Header.Revision, clientv3.WithCompactPhysical())
		require.NoError(t, err)
	}
	writer.create("a")
	writer.create("b")
	old := reader.synced("a")

	link.Break()
	want := writer.advance(leadership, "a", 5)
	require.NoError(t, writer.Delete(t.Context(), writer.Snapshot("b")))
	writer.create("c")
	id, err := writer.Grant(t.Context(), writer.Snapshot("a"), "n", lease.Claim{})
	require.NoError(t, err)
	compact()
	link.Mend()
	require.Equal(t, want.Checksum(), reader.synced("a").Ring.Checksum())
	var names []string
	for snap := range reader.Snapshots() {
		names = append(names, snap.Ring.Name())
	}
	require.ElementsMatch(t, []string{"a", "c"}, names)
	<-old.Recent[0].Done
	require.Nil(t, old.Recent[0].Next, "watchers must start again")
	require.Equal(t, writer.advance(leadership, "a", 1).Checksum(), reader.synced("a").Ring.Checksum())

	// All that the reader misses is a deletion, at the very revision that is compacted.
	link.Break()
	reader.BreakWatch()
	require.NoError(t, writer.Release(t.Context(), "a", "n", id))
	compact()
	link.Mend()
	ringtest.Eventually(t, "the lease to be gone", func() bool { return len(reader.Snapshot("a").Leases) == 0 })
}

func TestEmptiedEtcdIsNoticed(t *testing.T) {
	t.Parallel()
	m := etcdtest.Lone(t)
	s := open(t, configFor(m))
	s.create("a")
	_, err := m.Client().Delete(t.Context(), ringstore.DefaultPrefix, clientv3.WithPrefix())
	require.NoError(t, err)
	require.Nil(t, s.synced("a"))
	s.create("b")
	require.NotNil(t, s.synced("b"))
}
