package coordinator_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/coordinator"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringtest"
)

// startWithoutHTTP starts a coordinator with no HTTP in front of it.
func startWithoutHTTP(t *testing.T, on ringstore.Config, config coordinator.Config) (*coordinator.Coordinator, *ringstore.Store) {
	t.Helper()
	store, err := ringstore.Open(t.Context(), on)
	require.NoError(t, err)
	t.Cleanup(store.Close)
	c := coordinator.Start(store, config)
	t.Cleanup(c.Close)
	return c, store
}

// fleet drives a leased ring's nodes through the API, so that it can stop in any phase.
type fleet struct {
	*admin.Client
	t      *testing.T
	name   string
	leases map[string]string
}

func newFleet(t *testing.T, a *admin.Client, name string, handoff ring.Handoff, ttl time.Duration, ids ...string) *fleet {
	f := &fleet{Client: a, t: t, name: name, leases: map[string]string{}}
	ringtest.Create(t, a, name, change.Settings{Handoff: handoff, Partitions: 16, Tuning: change.Tuning{LeaseTTL: new(ring.Duration(ttl))}})
	f.join(ids...)
	f.driveTo(ring.Stable)
	return f
}

func (f *fleet) grant(id string, diskEpoch uint64) wire.Lease {
	f.t.Helper()
	l, err := f.Grant(f.t.Context(), f.name, id, lease.Claim{Storage: "disk-" + id, DiskEpoch: diskEpoch}, ringtest.Patience)
	require.NoError(f.t, err)
	f.leases[id] = l.ID
	return l
}

func (f *fleet) join(ids ...string) change.Status {
	f.t.Helper()
	for _, id := range ids {
		f.grant(id, 0)
	}
	before := f.ring().Epoch()
	status, err := f.Submit(f.t.Context(), f.name, ringtest.Join(ids...), 0)
	require.NoError(f.t, err)
	ringtest.Eventually(f.t, "the join to begin", func() bool { return f.ring().Epoch() > before })
	return status
}

// driveTo has every node do as it is asked until the ring is in a phase.
func (f *fleet) driveTo(phase ring.Phase) (r *ring.Ring) {
	f.t.Helper()
	ringtest.Eventually(f.t, string(phase), func() bool {
		r = f.ring()
		for id, held := range f.leases {
			renewal := admin.Renewal{Lease: held}
			if r.Phase() != phase {
				renewal.Report = lease.Report{Ack: r.Epoch(), Copied: r.Epoch()}
			}
			_, err := f.Renew(f.t.Context(), f.name, id, renewal)
			require.NoError(f.t, err)
		}
		return r.Phase() == phase
	})
	return r
}

func (f *fleet) ring() *ring.Ring { return ringAt(f.t, f.Client, f.name, 0) }

func ringAt(t *testing.T, a *admin.Client, name string, epoch uint64) *ring.Ring {
	t.Helper()
	r, err := a.Snapshot(t.Context(), name, admin.When{Epoch: epoch})
	require.NoError(t, err)
	return r
}

func backUp(t *testing.T, a *admin.Client) []byte {
	t.Helper()
	path := filepath.Join(t.TempDir(), "backup")
	_, err := a.Backup(t.Context(), path)
	require.NoError(t, err)
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func restoration(t *testing.T, store ringstore.Config, backup []byte, kept ...*ring.Ring) coordinator.Restoration {
	t.Helper()
	b, err := ringstore.ReadBackup(bytes.NewReader(backup))
	require.NoError(t, err)
	return coordinator.Restoration{Store: store, Backup: b, Kept: kept, Confirm: func() error { return nil }}
}

// restore stops a server, restores its store, and starts it again.
func restore(t *testing.T, s *ringtest.Server, backup []byte, kept ...*ring.Ring) {
	t.Helper()
	s.Stop()
	_, err := coordinator.Restore(t.Context(), restoration(t, s.Config.Store, backup, kept...))
	require.NoError(t, err)
	s.Restart()
	ringtest.Eventually(t, "the server", func() bool { _, err := s.Admin.Rings(t.Context()); return err == nil })
}

func requireSameOwners(t *testing.T, want, got *ring.Ring) {
	t.Helper()
	moves, _ := ring.Diff(want.Ranges(), got.Ranges())
	require.Empty(t, moves)
}
