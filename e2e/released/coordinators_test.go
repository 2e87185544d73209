//go:build unix

package released_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringtest"
)

// The released version knows nothing of the file that says how far a data
// directory has come, and leaves it behind whatever it does.
func TestADataDirectoryOpensAfterARollbackToTheRelease(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.serve(s.released)
	s.operate("ring create first --partitions 8")
	s.operate("backup rings.backup")
	s.serve(s.today)
	s.serve(s.released)
	s.operate("ring create second --partitions 8")
	s.serve(s.today)
	s.ring("second")
	for i := range 30 { // more entries than the restored log will have
		s.operate(fmt.Sprintf("ring create later-%d --partitions 8", i))
	}
	s.stopCoordinator()

	s.run(s.released, append([]string{"restore", "rings.backup", "--yes"}, s.store...)...)
	s.serve(s.released)
	s.operate("ring create third --partitions 8")
	s.serve(s.today)
	s.ring("first")
	s.ring("third")
}

func TestCoordinatorsOfBothVersionsShareLeasesOnOneEtcd(t *testing.T) {
	t.Parallel()
	etcd, ctx := etcdtest.Lone(t), t.Context()
	serve := func(s *site, v version) *admin.Client {
		s.store = []string{"--etcd", etcd.URL}
		s.serve(v)
		return ringtest.Admin(t, s.url())
	}
	oldSite, newSite := newSite(t), newSite(t)
	released, today := serve(oldSite, oldSite.released), serve(newSite, newSite.today)
	oldSite.operate("ring create a --handoff exclusive --partitions 8 --lease-ttl 1m")
	both := []*admin.Client{released, today}
	keys := etcd.Client()

	for i, granter := range both {
		node, claim := fmt.Sprint("n", i), lease.Claim{Storage: fmt.Sprint("disk-", i)}
		granted, err := granter.Grant(ctx, "a", node, claim, 0)
		require.NoError(t, err)
		for _, coordinator := range both {
			_, err = coordinator.Renew(ctx, "a", node, admin.Renewal{Lease: granted.ID})
			require.NoError(t, err)
			_, err = coordinator.Grant(ctx, "a", node, claim, 0)
			require.Equal(t, http.StatusLocked, admin.StatusOf(err), "%v", err)
		}
		until(t, "the lease to have its second key", func() bool {
			found, err := keys.Get(ctx, ringstore.DefaultPrefix+"live/a/grant/"+node, clientv3.WithCountOnly())
			return err == nil && found.Count == 1
		})

		// To today's coordinator, a release through the other looks like a lease that etcd dropped.
		require.NoError(t, released.Release(ctx, "a", node, granted.ID))
		_, err = today.Grant(ctx, "a", node, claim, 0)
		require.ErrorContains(t, err, "may still be serving")

		second, err := released.Grant(ctx, "a", node, claim, 0)
		require.NoError(t, err)
		_, err = today.Renew(ctx, "a", node, admin.Renewal{Lease: granted.ID})
		require.Equal(t, http.StatusGone, admin.StatusOf(err), "the first lease must not come back: %v", err)
		require.NoError(t, today.Release(ctx, "a", node, second.ID))
		_, err = today.Grant(ctx, "a", node, claim, 0)
		require.NoError(t, err)
	}

	// The released version reads the new keys afresh, and deletes them with their ring.
	released = serve(oldSite, oldSite.released)
	require.NoError(t, released.DeleteRing(ctx, "a", true))
	_, err := today.Ring(ctx, "a")
	require.Equal(t, http.StatusNotFound, admin.StatusOf(err), "%v", err)
}
