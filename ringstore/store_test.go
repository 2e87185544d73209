package ringstore_test

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/internal/addrtest"
	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringtest"
)

func TestDeposedLeaderCommitsNothing(t *testing.T) {
	t.Parallel()
	m := etcdtest.Lone(t)
	etcd, old, successor := m.Client(), open(t, on(m)), open(t, on(m))
	deposed, lasting := old.lead()
	old.create("a")
	old.advance(deposed, "a", 40)
	found, err := etcd.Get(t.Context(), ringstore.DefaultPrefix+"leader")
	require.NoError(t, err)
	_, err = etcd.Revoke(t.Context(), clientv3.LeaseID(found.Kvs[0].Lease))
	require.NoError(t, err)
	leadership, _ := successor.lead()

	// Its snapshot is current, so only the term can stop it.
	snap, keys := old.now("a"), count(t, etcd, "")
	require.ErrorIs(t, old.Commit(t.Context(), deposed, snap, next(t, snap, 1, 1)), ringstore.ErrStale)
	require.ErrorIs(t, old.Commit(t.Context(), deposed, snap, next(t, snap, 3000, 200)), ringstore.ErrStale)
	require.ErrorIs(t, old.Prune(t.Context(), deposed, snap, 1), ringstore.ErrStale)
	require.Equal(t, keys, count(t, etcd, ""))
	eventually(t, "the old leader to notice", func() bool { return lasting.Err() != nil })
	require.EqualValues(t, 42, successor.advance(leadership, "a", 1).Epoch())
}

func TestLeaderLetsGoWhileEtcdIsAway(t *testing.T) {
	t.Parallel()
	m := etcdtest.Lone(t)
	leader, waiting := open(t, on(m)), open(t, on(m))
	_, lasting := leader.lead()
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() {
		done <- waiting.Lead(ctx, func(context.Context, ringstore.Leadership) { t.Error("two leaders") })
	}()
	m.Signal(syscall.SIGSTOP)
	eventually(t, "the term to end", func() bool { return lasting.Err() != nil })
	eventually(t, "the store to say so", func() bool { return leader.Err() != nil })
	require.WithinDuration(t, time.Now(), leader.UninterruptedSince(), time.Second)
	cancel()
	eventually(t, "the other to give up", func() bool { return len(done) == 1 })
}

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

func TestSyncShowsAnothersWrite(t *testing.T) {
	t.Parallel()
	m := etcdtest.Lone(t)
	writer, reader := open(t, on(m)), open(t, on(m))
	leadership, _ := writer.lead()
	writer.create("a")
	for i := range 30 {
		if i%10 == 0 {
			reader.BreakWatch()
		}
		epoch := writer.advance(leadership, "a", 1).Epoch()
		require.Equal(t, epoch, reader.now("a").Ring.Epoch())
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
			for <-at.Done; at.Next != nil; <-at.Done {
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
	etcd, writer, link := m.Client(), open(t, on(m)), etcdtest.NewLink(t, m.Addr)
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
	old := reader.now("a")

	link.Break()
	want := writer.advance(leadership, "a", 5)
	require.NoError(t, writer.Delete(t.Context(), writer.Snapshot("b")))
	writer.create("c")
	id, err := writer.Grant(t.Context(), writer.Snapshot("a"), "n", lease.Claim{})
	require.NoError(t, err)
	compact()
	link.Mend()
	require.Equal(t, want.Checksum(), reader.now("a").Ring.Checksum())
	var names []string
	for snap := range reader.Snapshots() {
		names = append(names, snap.Ring.Name())
	}
	require.ElementsMatch(t, []string{"a", "c"}, names)
	<-old.Recent[0].Done
	require.Nil(t, old.Recent[0].Next, "watchers must start again")
	require.Equal(t, writer.advance(leadership, "a", 1).Checksum(), reader.now("a").Ring.Checksum())

	// All that the reader misses is a deletion, at the very revision that is compacted.
	link.Break()
	reader.BreakWatch()
	require.NoError(t, writer.Release(t.Context(), "a", "n", id))
	compact()
	link.Mend()
	eventually(t, "the lease to be gone", func() bool { return len(reader.Snapshot("a").Leases) == 0 })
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
		require.EqualValues(t, i+2, s.now("a").Ring.Epoch())
		_, err := s.Epoch(t.Context(), "a", 1)
		require.NoError(t, err)
	}
	_, err := ringstore.Open(t.Context(), ringstore.Config{Endpoints: []string{m.URL}, Prefix: strings.Repeat("p", 100)})
	require.ErrorContains(t, err, "the limit is 100")
}

func TestPrune(t *testing.T) {
	t.Parallel()
	m := etcdtest.Lone(t)
	s := open(t, on(m))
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
	require.EqualValues(t, keep, count(t, etcd, "past/a/ended/"))
	require.LessOrEqual(t, count(t, etcd, "log/a/"), int64(keep+32))
	require.LessOrEqual(t, count(t, etcd, "past/a/entry/"), int64(keep+32))
	require.EqualValues(t, 3, count(t, etcd, "log/a.b/"))
	require.Equal(t, sums[151], open(t, on(m)).Snapshot("a").Ring.Checksum())
}

func TestOneLeaseForEachNode(t *testing.T) {
	t.Parallel()
	m := etcdtest.Lone(t)
	a, b := open(t, on(m)), open(t, on(m))
	a.create("a")
	stale := b.now("a")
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

func TestEmptiedEtcdIsNoticed(t *testing.T) {
	t.Parallel()
	m := etcdtest.Lone(t)
	s := open(t, on(m))
	s.create("a")
	_, err := m.Client().Delete(t.Context(), ringstore.DefaultPrefix, clientv3.WithPrefix())
	require.NoError(t, err)
	require.Nil(t, s.now("a"))
	s.create("b")
	require.NotNil(t, s.now("b"))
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
	open(t, on(m)).create("a")
	served := func(metric string) (total float64) {
		reply, err := http.Get(m.URL + "/metrics")
		require.NoError(t, err)
		defer reply.Body.Close()
		for lines := bufio.NewScanner(reply.Body); lines.Scan(); {
			if value, found := strings.CutPrefix(lines.Text(), metric+" "); found {
				total, err = strconv.ParseFloat(value, 64)
				require.NoError(t, err)
			}
		}
		return total
	}
	const reads, writes = "etcd_mvcc_range_total", "etcd_server_proposals_committed_total"
	readsBefore, writesBefore := served(reads), served(writes)
	eventually(t, "ten probes", func() bool { return served(reads) >= readsBefore+10 })
	require.LessOrEqual(t, served(writes)-writesBefore, 2.0)
	require.EqualValues(t, 1, served("etcd_debugging_mvcc_watcher_total"))
}
