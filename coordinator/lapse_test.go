package coordinator_test

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringtest"
	"github.com/ringward/ringward/server"
)

// lapseFleet is an exclusive ring on an external etcd, in which a test can revoke leases.
type lapseFleet struct {
	*fleet
	etcd   *etcdtest.Member
	server *ringtest.Server
}

func newLapseFleet(t *testing.T, ttl time.Duration, ids ...string) *lapseFleet {
	f := &lapseFleet{etcd: etcdtest.Lone(t)}
	f.server = f.coordinator(t)
	f.fleet = newFleet(t, f.server.Admin, "jobs", ring.Exclusive, ttl, ids...)
	return f
}

func (f *lapseFleet) coordinator(t *testing.T) *ringtest.Server {
	return ringtest.Start(t, func(c *server.Config) { c.Store = ringstore.Config{Endpoints: []string{f.etcd.URL}} })
}

// renewAndRevoke has etcd drop a lease just after a renewal, and returns when that was sent.
func (f *lapseFleet) renewAndRevoke(node string) time.Time {
	f.t.Helper()
	etcd := f.etcd.Client()
	sent := time.Now()
	_, err := f.Renew(f.t.Context(), f.name, node, admin.Renewal{Lease: f.leases[node]})
	require.NoError(f.t, err)
	id, err := strconv.ParseInt(f.leases[node], 10, 64)
	require.NoError(f.t, err)
	_, err = etcd.Revoke(f.t.Context(), clientv3.LeaseID(id))
	require.NoError(f.t, err)
	return sent
}

func TestSecondGrantWaitsForALeaseThatEtcdDropped(t *testing.T) {
	t.Parallel()
	const ttl = 4 * time.Second
	for _, name := range []string{"same coordinator", "coordinator that starts later", "shorter lease_ttl"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newLapseFleet(t, ttl, "n1")
			if name == "shorter lease_ttl" {
				ringtest.Run(t, f.Client, f.name, change.Batch{Settings: &change.Tuning{LeaseTTL: new(ring.Duration(time.Second))}})
			}
			sent := f.renewAndRevoke("n1")
			if name == "coordinator that starts later" {
				f.server.Stop()
				f.Client = f.coordinator(t).Admin
			}
			f.grant("n1", 0)
			require.GreaterOrEqual(t, time.Since(sent), ttl)
		})
	}
}

func TestDroppedLeaseHoldsUpAForcedMoveUntilItIsReleased(t *testing.T) {
	t.Parallel()
	f := newLapseFleet(t, time.Hour, "n1", "n2")
	other := f.coordinator(t).Admin
	status, err := f.Submit(t.Context(), f.name, change.Batch{Leave: []string{"n1"}, Force: true}, 0)
	require.NoError(t, err)
	f.driveTo(ring.Cutover)
	f.renewAndRevoke("n1")

	ringtest.Eventually(t, "the status to name the lease", func() bool {
		changes, err := f.Changes(t.Context(), f.name, 1)
		require.NoError(t, err)
		require.Equal(t, change.Running, changes[0].State)
		return strings.Contains(fmt.Sprint(changes[0].WaitingOn), "etcd has dropped its lease")
	})
	_, err = f.Grant(t.Context(), f.name, "n1", lease.Claim{Storage: "disk-n1"}, 0)
	require.Equal(t, http.StatusLocked, admin.StatusOf(err))
	require.ErrorContains(t, err, "may still be serving")
	n1, _ := f.ring().Node("n1")
	require.True(t, n1.Up)

	require.NoError(t, other.Release(t.Context(), f.name, "n1", f.leases["n1"]))
	_, err = f.Grant(t.Context(), f.name, "n1", lease.Claim{Storage: "other-disk"}, 0)
	require.NoError(t, err, "a release frees the id at once, on every coordinator")
	status, err = f.Await(ringtest.Context(t), f.name, status)
	require.NoError(t, err)
	require.Equal(t, change.Done, status.State)
}

func TestHolderKeepsALeaseThatEtcdDropped(t *testing.T) {
	t.Parallel()
	f := newLapseFleet(t, time.Hour, "n1")
	epoch := f.ring().Epoch()
	f.renewAndRevoke("n1")
	renewed, err := f.coordinator(t).Admin.Renew(t.Context(), f.name, "n1", admin.Renewal{Lease: f.leases["n1"]})
	require.NoError(t, err)
	require.Equal(t, f.leases["n1"], renewed.ID)
	require.Equal(t, epoch, renewed.Epoch)
}

func TestRingThatIsMadeAgainWaitsForTheOldOwners(t *testing.T) {
	t.Parallel()
	const ttl = 3 * time.Second
	f := newFleet(t, ringtest.Start(t).Admin, "jobs", ring.Exclusive, ttl, "n1")
	sent := time.Now()
	_, err := f.Renew(t.Context(), f.name, "n1", admin.Renewal{Lease: f.leases["n1"]})
	require.NoError(t, err)
	require.NoError(t, f.DeleteRing(t.Context(), f.name, true))
	ringtest.Create(t, f.Client, f.name, change.Settings{Handoff: ring.Exclusive})
	ringtest.Eventually(t, "a lease on the new ring", func() bool {
		_, err := f.Grant(t.Context(), f.name, "n2", lease.Claim{Stateless: true}, 0)
		if err != nil {
			require.Equal(t, http.StatusLocked, admin.StatusOf(err), "%v", err)
		}
		return err == nil
	})
	require.GreaterOrEqual(t, time.Since(sent), ttl)
}
