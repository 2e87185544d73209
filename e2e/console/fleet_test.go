package console_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/coordinator"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringtest"
)

// fleet holds the leases of ring "store" and reports only when told to, so a
// test can stop a transition where it likes.
type fleet struct {
	*ringtest.Server
	t      *testing.T
	leases map[string]string
}

// longLeases last for a whole test without a renewal.
var longLeases = change.Tuning{LeaseTTL: new(ring.Duration(5 * time.Minute))}

// startFleet makes a shared ring of three replicas, and spreads these nodes over three zones.
func startFleet(t *testing.T, ids ...string) *fleet {
	f := &fleet{Server: ringtest.Start(t), t: t, leases: map[string]string{}}
	ringtest.Create(t, f.Admin, "store", change.Settings{Replicas: 3, Tuning: longLeases})
	f.grant(ids...)
	batch := inZones(ringtest.Join(ids...))
	batch.Reason = "first nodes"
	ringtest.Run(t, f.Admin, "store", batch)
	f.acknowledge(ring.Stable)
	return f
}

func inZones(batch change.Batch) change.Batch {
	for i := range batch.Join {
		batch.Join[i].Zone = new("eu-west-1" + string(rune('a'+i%3)))
	}
	return batch
}

// grant gets each node a lease.
func (f *fleet) grant(ids ...string) {
	for _, id := range ids {
		granted, err := f.Admin.Grant(ringtest.Context(f.t), "store", id, lease.Claim{Storage: "disk of " + id}, 0)
		require.NoError(f.t, err)
		f.leases[id] = granted.ID
	}
}

// stop ends nodes' leases. A new leader waits for lease_ttl before it publishes
// any node as down, so that is shortened; the other leases keep their own.
func (f *fleet) stop(ids ...string) {
	ringtest.Create(f.t, f.Admin, "store", change.Settings{Tuning: change.Tuning{LeaseTTL: new(ring.Duration(time.Second))}})
	for _, id := range ids {
		require.NoError(f.t, f.Admin.Release(ringtest.Context(f.t), "store", id, f.leases[id]))
		delete(f.leases, id)
	}
}

func (f *fleet) report(id string, report lease.Report) {
	_, err := f.Admin.Renew(ringtest.Context(f.t), "store", id, admin.Renewal{Lease: f.leases[id], Report: report})
	require.NoError(f.t, err)
}

// acknowledge waits for a phase, and has every node acknowledge it.
func (f *fleet) acknowledge(phase ring.Phase) (epoch uint64) {
	require.Eventually(f.t, func() bool {
		r, err := f.Admin.Ring(f.t.Context(), "store")
		epoch = r.Epoch
		return err == nil && r.Phase == phase
	}, ringtest.Patience, 10*time.Millisecond)
	for id := range f.leases {
		f.report(id, lease.Report{Ack: epoch})
	}
	return epoch
}

// backUp returns the path of a new backup.
func (f *fleet) backUp() string {
	path := filepath.Join(f.t.TempDir(), "backup")
	_, err := f.Admin.Backup(ringtest.Context(f.t), path)
	require.NoError(f.t, err)
	return path
}

// restore stops the coordinator, restores a backup and starts it again. It returns
// the ring's new epoch.
func (f *fleet) restore(path string) uint64 {
	f.Stop()
	file, err := os.Open(path)
	require.NoError(f.t, err)
	defer file.Close()
	backup, err := ringstore.ReadBackup(file)
	require.NoError(f.t, err)
	restoration := coordinator.Restoration{Store: f.Config.Store, Backup: backup, Confirm: func() error { return nil }}
	restored, err := coordinator.Restore(ringtest.Context(f.t), restoration)
	require.NoError(f.t, err)
	f.Restart()
	return restored.Rings[0].Epoch()
}

func latestChange(t *testing.T, a *admin.Client, name string) change.Status {
	changes, err := a.Changes(ringtest.Context(t), name, 1)
	require.NoError(t, err)
	return changes[0]
}
