package coordinator_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/internal/etcdtest"
	"github.com/ringward/ringward/internal/ringtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
)

func TestFullEtcdCostsNoLeaseAndNoNode(t *testing.T) {
	t.Parallel()
	const evictAfter = 3 * time.Second
	m := etcdtest.Lone(t, "--quota-backend-bytes=2000000")
	etcd, s := m.Client(), ringtest.Start(t, external(m))
	f := newFleet(t, s.Admin, "a", ring.Shared, time.Minute, ringtest.IDs(4)...)
	_, err := f.Submit(t.Context(), "a", change.Batch{Replicas: 3}, 0)
	require.NoError(t, err)
	f.driveTo(ring.Announce)
	f.driveTo(ring.Stable)
	ringtest.Run(t, s.Admin, "a", change.Batch{Settings: &change.Tuning{EvictAfter: new(ring.Duration(evictAfter)), LeaseTTL: new(ring.Duration(time.Second))}})

	// n4 restarts, and finds etcd full when it asks for a lease.
	require.NoError(t, f.Release(t.Context(), "a", "n4", f.leases["n4"]))
	eventually(t, "n4 to be down", func() bool { n, _ := f.ring().Node("n4"); return !n.Up })
	before := f.ring()
	eventually(t, "another program to fill etcd", func() bool {
		_, err := etcd.Put(t.Context(), "theirs", strings.Repeat("x", 500<<10))
		return err != nil
	})
	progress := uint64(0)
	for began := time.Now(); time.Since(began) < evictAfter+time.Second; time.Sleep(100 * time.Millisecond) {
		_, err := f.Grant(t.Context(), "a", "n4", lease.Claim{Storage: "disk-n4"}, 0)
		require.Equal(t, http.StatusInsufficientStorage, admin.StatusOf(err))
		require.ErrorContains(t, err, "storage quota")
		progress++
		_, err = f.Renew(t.Context(), "a", "n1", admin.Renewal{Lease: f.leases["n1"], Report: lease.Report{Progress: progress}})
		require.NoError(t, err, "a report that cannot be stored must not cost the lease")
	}
	backUp(t, s.Admin)

	status, err := etcd.Status(t.Context(), m.URL)
	require.NoError(t, err)
	_, err = etcd.Compact(t.Context(), status.Header.Revision, clientv3.WithCompactPhysical())
	require.NoError(t, err)
	_, err = etcd.Defragment(t.Context(), m.URL)
	require.NoError(t, err)
	cured := time.Now()
	_, err = etcd.AlarmDisarm(t.Context(), &clientv3.AlarmMember{})
	require.NoError(t, err)

	// It stays away, and is given the whole of evict_after from when it could have returned.
	eventually(t, "the eviction", func() bool { return f.ring().Epoch() > before.Epoch() })
	require.Greater(t, ringAt(t, s.Admin, "a", before.Epoch()+1).Time().Sub(cured), evictAfter)
}
