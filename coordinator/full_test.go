package coordinator_test

import (
	"crypto/rand"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringtest"
)

func TestFullEtcdCostsNoLeaseAndNoNode(t *testing.T) {
	t.Parallel()
	const evictAfter = 5 * time.Second
	m := etcdtest.Lone(t, "--quota-backend-bytes=2000000")
	etcd := m.Client()
	s := ringtest.Start(t, external(m))
	f := newFleet(t, s.Admin, "a", ring.Shared, time.Minute, ringtest.IDs(4)...)
	_, err := f.Submit(t.Context(), "a", change.Batch{Replicas: 3}, 0)
	require.NoError(t, err)
	f.driveTo(ring.Announce)
	f.driveTo(ring.Stable)
	ringtest.Run(t, s.Admin, "a", change.Batch{Settings: &change.Tuning{EvictAfter: new(ring.Duration(evictAfter)), LeaseTTL: new(ring.Duration(time.Second))}})

	// n4 restarts, and finds etcd full when it asks for a lease.
	require.NoError(t, f.Release(t.Context(), "a", "n4", f.leases["n4"]))
	ringtest.Eventually(t, "n4 to be down", func() bool { n, _ := f.ring().Node("n4"); return !n.Up })
	before := f.ring()
	ringtest.Eventually(t, "another program to fill etcd", func() bool {
		_, err := etcd.Put(t.Context(), "theirs", strings.Repeat("x", 1<<20))
		return err != nil
	})
	progress := uint64(0)
	for began := time.Now(); time.Since(began) < 2*time.Second; time.Sleep(100 * time.Millisecond) {
		_, err := f.Grant(t.Context(), "a", "n4", lease.Claim{Storage: "disk-n4"}, 0)
		require.Equal(t, http.StatusInsufficientStorage, admin.StatusOf(err))
		require.ErrorContains(t, err, "storage quota")
		progress++
		_, err = f.Renew(t.Context(), "a", "n1", admin.Renewal{Lease: f.leases["n1"], Report: lease.Report{Progress: progress}})
		require.NoError(t, err, "a report that cannot be stored must not cost the lease")
	}
	backUp(t, s.Admin)

	// With that value left in it, the next growth of its file could fill etcd again.
	_, err = etcd.Delete(t.Context(), "theirs")
	require.NoError(t, err)
	cured := m.Cure(etcd)

	// It stays away, and is given the whole of evict_after from when it could have returned.
	ringtest.Eventually(t, "the eviction", func() bool { return f.ring().Epoch() > before.Epoch() })
	require.Greater(t, ringAt(t, s.Admin, "a", before.Epoch()+1).Time().Sub(cured), evictAfter)
}

var smallDisk = flag.String("small-disk", "", "a `directory` on a disk of about 200 MB, which the test fills")

func TestFullDisk(t *testing.T) {
	if *smallDisk == "" {
		t.Skip("needs -small-disk")
	}
	dir, err := os.MkdirTemp(*smallDisk, "")
	require.NoError(t, err)
	defer os.RemoveAll(dir)
	p := processtest.Serve(t)
	p.DataDir = filepath.Join(dir, "data")
	p.Restart()
	defer func() { p.Kill() }()
	a := ringtest.Admin(t, p.URL)
	f := newFleet(t, a, "a", ring.Exclusive, time.Minute, "n1")
	ringtest.Create(t, a, "b", smallTimed, "n1")

	filler, err := os.Create(filepath.Join(dir, "filler"))
	require.NoError(t, err)
	defer filler.Close()
	_, err = io.CopyN(filler, rand.Reader, 1<<30)
	require.ErrorIs(t, err, syscall.ENOSPC)
	answered := 0
	ringtest.Eventually(t, "a refusal", func() bool {
		_, err = a.Run(t.Context(), "b", ringtest.Join(fmt.Sprint("m", answered)))
		if err == nil {
			answered++
		}
		return err != nil
	})
	if admin.StatusOf(err) == http.StatusInsufficientStorage {
		require.ErrorContains(t, err, "disk has")
		f.driveTo(ring.Stable)
		backUp(t, a)
		require.NoError(t, filler.Truncate(0))
	} else { // a write came before the disk was next checked
		p.Expect("no space left on device")
		require.NoError(t, filler.Truncate(0))
		p.Restart()
	}
	t.Logf("the full disk gave: %v", err)
	ringtest.Eventually(t, "room", func() bool { _, err := a.Run(t.Context(), "b", ringtest.Join("last")); return err == nil })
	require.GreaterOrEqual(t, ringAt(t, a, "b", 0).NumNodes(), answered+2)
}
