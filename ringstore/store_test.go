package ringstore_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/internal/addrtest"
	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringtest"
)

func TestReadsLeaveAMemberThatHangs(t *testing.T) {
	t.Parallel()
	m := etcdtest.Lone(t)
	link := etcdtest.NewLink(t, strings.TrimPrefix(m.URL, "http://"))
	s := open(t, ringstore.Config{Endpoints: []string{m.URL, link.URL}})
	s.create("a")
	link.Silence()
	var reads errgroup.Group
	for range 8 { // they go to each member in turn
		reads.Go(func() error { _, err := s.Epoch(t.Context(), "a", 1); return err })
	}
	require.NoError(t, reads.Wait())
}

func TestPrefixesKeepApart(t *testing.T) {
	t.Parallel()
	m := etcdtest.Lone(t)
	var stores []*store
	for i, prefix := range []string{"/rw", "/rw2/", "/rw/staging"} {
		s := open(t, ringstore.Config{Endpoints: []string{m.URL}, Prefix: prefix})
		leadership, _ := s.lead()
		s.create("a")
		s.advance(leadership, "a", i)
		stores = append(stores, s)
	}
	require.NoError(t, stores[0].Delete(t.Context(), stores[0].Snapshot("a")))
	for i, s := range stores[1:] {
		require.EqualValues(t, i+2, s.synced("a").Ring.Epoch())
		_, err := s.Epoch(t.Context(), "a", 1)
		require.NoError(t, err)
	}
	_, err := ringstore.Open(t.Context(), ringstore.Config{Endpoints: []string{m.URL}, Prefix: strings.Repeat("p", 100)})
	require.ErrorContains(t, err, "the limit is 100")
}

func TestPrune(t *testing.T) {
	t.Parallel()
	m := etcdtest.Lone(t)
	s := open(t, configFor(m))
	leadership, _ := s.lead()
	s.create("a")
	s.create("a.b")
	s.advance(leadership, "a.b", 3)
	sums := map[uint64]uint64{}
	for id := uint64(1); id <= 150; id++ {
		r := s.advance(leadership, "a", 1)
		sums[r.Epoch()] = r.Checksum()
		require.NoError(t, s.SubmitEnded(t.Context(), s.Snapshot("a"), change.Status{Cause: change.Cause{ID: id}}))
	}
	const keep = 50
	require.NoError(t, s.Prune(t.Context(), leadership, s.Snapshot("a"), keep))
	for epoch := uint64(151); epoch > 151-keep; epoch-- {
		r, err := s.Epoch(t.Context(), "a", epoch)
		require.NoError(t, err)
		require.Equal(t, sums[epoch], r.Checksum())
	}
	_, err := s.Epoch(t.Context(), "a", 151-keep-32)
	require.ErrorIs(t, err, refusal.Gone)
	etcd := m.Client()
	require.EqualValues(t, keep, countKeys(t, etcd, "past/a/ended/"))
	require.LessOrEqual(t, countKeys(t, etcd, "log/a/"), int64(keep+32))
	require.LessOrEqual(t, countKeys(t, etcd, "past/a/entry/"), int64(keep+32))
	require.EqualValues(t, 3, countKeys(t, etcd, "log/a.b/"))
	require.Equal(t, sums[151], open(t, configFor(m)).Snapshot("a").Ring.Checksum())
}

func TestOneLeaseForEachNode(t *testing.T) {
	t.Parallel()
	m := etcdtest.Lone(t)
	a, b := open(t, configFor(m)), open(t, configFor(m))
	a.create("a")
	stale := b.synced("a")
	id, err := a.Grant(t.Context(), a.Snapshot("a"), "unix:/run/n", lease.Claim{})
	require.NoError(t, err)
	_, err = b.Grant(t.Context(), stale, "unix:/run/n", lease.Claim{})
	require.ErrorIs(t, err, ringstore.ErrStale)
	var renewals sync.WaitGroup
	for range 200 {
		renewals.Go(func() { assert.NoError(t, b.Renew(t.Context(), "a", "unix:/run/n", id)) })
	}
	renewals.Wait()
	first := b.Snapshot("a").Leases["unix:/run/n"]
	require.NoError(t, b.Release(t.Context(), "a", "unix:/run/n", id))
	require.ErrorIs(t, a.Renew(t.Context(), "a", "unix:/run/n", id), ringstore.ErrLeaseEnded)
	_, err = b.Grant(t.Context(), stale, "unix:/run/n", lease.Claim{})
	require.NoError(t, err)
	require.Greater(t, b.Snapshot("a").Leases["unix:/run/n"].Revision, first.Revision)
}

func TestOpenSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	dir := ringstore.Config{DataDir: t.TempDir()}
	s := open(t, dir)
	_, err := ringstore.Open(ringtest.Context(t), dir)
	require.ErrorContains(t, err, "in use by another ringward process")

	require.NoError(t, s.SetFormat(t.Context(), ringstore.Format+1))
	s.close()
	_, err = ringstore.Open(ringtest.Context(t), dir)
	require.ErrorContains(t, err, fmt.Sprintf(`has format "%d"`, ringstore.Format+1))

	_, err = ringstore.Open(ringtest.Context(t), ringstore.Config{Endpoints: []string{"http://" + addrtest.Free(t)}})
	require.ErrorContains(t, err, "connection refused")
}

// Each transaction that could write costs every member of etcd a write to disk.
func TestIdleStoreThatDoesNotLeadAsksLittleOfEtcd(t *testing.T) {
	t.Parallel()
	m := etcdtest.Lone(t)
	open(t, configFor(m)).create("a")
	const writes = "etcd_server_proposals_committed_total"
	before := etcdMetric(t, m, writes)
	awaitReads(t, m, 10)
	require.LessOrEqual(t, etcdMetric(t, m, writes)-before, 2.0)
	require.EqualValues(t, 1, etcdMetric(t, m, "etcd_debugging_mvcc_watcher_total"))
}
