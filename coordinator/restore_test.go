package coordinator_test

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/coordinator"
	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringtest"
	"github.com/ringward/ringward/server"
)

func TestMain(m *testing.M) { etcdtest.Main(m) }

var smallTimed = change.Settings{Handoff: ring.Timed, Partitions: 16, Tuning: ringtest.Timed(0).Tuning}

func external(m *etcdtest.Member) func(*server.Config) {
	return func(c *server.Config) { c.Store = ringstore.Config{Endpoints: []string{m.URL}} }
}

func TestRestoreNeverReusesANumber(t *testing.T) {
	t.Parallel()
	s := ringtest.Start(t)
	ringtest.Create(t, s.Admin, "a", smallTimed, "n1", "n2")
	saved, backup := ringAt(t, s.Admin, "a", 0), backUp(t, s.Admin)
	c := ringtest.Dial(t, client.Config{Endpoints: []string{s.URL}, Ring: "a"})
	embedded, shared := s.Config.Store, ringstore.Config{Endpoints: []string{etcdtest.Lone(t).URL}}

	var last change.Status
	for i, store := range []ringstore.Config{embedded, embedded, shared, shared, embedded} {
		status := ringtest.Run(t, s.Admin, "a", ringtest.Join("later"))
		require.Greater(t, status.ID, last.ID)
		last = status
		ringtest.Create(t, s.Admin, "newer", smallTimed)
		if i == 4 { // the way back from an external etcd
			ringtest.Run(t, s.Admin, "a", change.Batch{Leave: []string{"later"}})
			require.NoError(t, s.Admin.DeleteRing(t.Context(), "newer", false))
			saved, backup = ringAt(t, s.Admin, "a", 0), backUp(t, s.Admin)
		}
		s.Config.Store = store
		restore(t, s, backup)

		r := ringtest.Until(t, c, "the restored ring", func(r *ring.Ring) bool { return r.Epoch() >= ringAt(t, s.Admin, "a", 0).Epoch() })
		require.Greater(t, r.Epoch(), last.Epoch)
		require.Equal(t, saved.Nodes(), r.Nodes())
		require.Zero(t, r.Held())
		requireSameOwners(t, saved, r)
		for rg := range r.All() {
			require.Equal(t, r.Epoch(), rg.Version)
		}
		_, err := s.Admin.Ring(t.Context(), "newer")
		require.Equal(t, http.StatusNotFound, admin.StatusOf(err))

		history, err := s.Admin.Epochs(t.Context(), "a", change.Filter{Limit: 100})
		require.NoError(t, err)
		require.Contains(t, history.Epochs[0].Summary, "restore the backup of")
		require.Equal(t, saved.Epoch(), history.Epochs[1].Epoch)
		for _, entry := range history.Epochs {
			require.Equal(t, entry.Time, ringAt(t, s.Admin, "a", entry.Epoch).Time())
		}
		then, err := s.Admin.Snapshot(t.Context(), "a", admin.When{Time: r.Time().Add(-time.Nanosecond)})
		require.NoError(t, err)
		require.Equal(t, saved.Checksum(), then.Checksum())
		_, err = s.Admin.Epoch(t.Context(), "a", saved.Epoch()+1)
		require.Equal(t, http.StatusNotFound, admin.StatusOf(err), "that number stood for another ring")
		_, err = s.Admin.Tenures(t.Context(), "a", "key")
		require.NoError(t, err)
	}
}

func TestRestoreSettlesTransitions(t *testing.T) {
	t.Parallel()
	s := ringtest.Start(t)
	type scene struct {
		*fleet
		join, pending change.Status
		before, saved *ring.Ring
	}
	scenes := map[ring.Phase]scene{}
	for _, phase := range []ring.Phase{ring.Announce, ring.Transfer, ring.Cutover} {
		c := scene{fleet: newFleet(t, s.Admin, string(phase), ring.Shared, time.Minute, "n1")}
		c.before, c.join = c.ring(), c.fleet.join("n2")
		c.saved = c.driveTo(phase)
		var err error
		c.pending, err = c.Submit(t.Context(), c.name, ringtest.Join("absent"), 0)
		require.NoError(t, err)
		scenes[phase] = c
	}
	restore(t, s, backUp(t, s.Admin))
	for phase, c := range scenes {
		r := c.ring()
		require.Equal(t, ring.Stable, r.Phase())
		require.Equal(t, c.saved.Epoch(), r.Held())
		joined, err := c.Change(t.Context(), c.name, c.join.ID, 0)
		require.NoError(t, err)
		require.Equal(t, r.Epoch(), joined.Epoch)
		if phase == ring.Cutover {
			require.Equal(t, change.Done, joined.State)
			require.InDelta(t, 0.5, r.Share("n2"), 0.01)
		} else {
			require.Equal(t, change.Aborted, joined.State)
			require.Equal(t, c.before.Nodes(), r.Nodes())
			requireSameOwners(t, c.before, r)
		}
		pending, err := c.Change(t.Context(), c.name, c.pending.ID, 0)
		require.NoError(t, err)
		require.Equal(t, change.Pending, pending.State)
	}

	// A backup of a held ring knows no more than the first.
	restore(t, s, backUp(t, s.Admin))
	c := scenes[ring.Transfer]
	require.Equal(t, c.saved.Epoch(), c.ring().Held())
	require.Empty(t, c.grant("n1", c.saved.Epoch()).Drop)
	eventually(t, "the ring to be released", func() bool { return c.ring().Held() == 0 })
}

func TestRestoredExclusiveRingWaitsOutOldLeases(t *testing.T) {
	t.Parallel()
	const ttl = 2 * time.Second
	s := ringtest.Start(t, external(etcdtest.Lone(t)))
	f := newFleet(t, s.Admin, "a", ring.Exclusive, time.Minute, "n1")
	ringtest.Run(t, s.Admin, "a", change.Batch{Settings: &change.Tuning{LeaseTTL: new(ring.Duration(ttl))}})
	require.NoError(t, f.Release(t.Context(), "a", "n1", f.leases["n1"]))
	f.grant("n1", 0)
	backup, began := backUp(t, s.Admin), time.Now()
	restore(t, s, backup)
	_, err := f.Renew(t.Context(), "a", "n1", admin.Renewal{Lease: f.leases["n1"]})
	require.Equal(t, http.StatusGone, admin.StatusOf(err))
	eventually(t, "a lease", func() bool {
		_, err := f.Grant(t.Context(), "a", "n1", lease.Claim{Storage: "disk-n1"}, 0)
		return err == nil
	})
	require.Greater(t, time.Since(began), ttl)
}

func TestRingThatMovedAfterTheBackup(t *testing.T) {
	t.Parallel()
	s := ringtest.Start(t)
	f := newFleet(t, s.Admin, "a", ring.Shared, time.Minute, "n1")
	first := f.ring()
	f.join("n2")
	f.driveTo(ring.Stable)
	backup := backUp(t, s.Admin)
	f.join("n3")
	moved := f.driveTo(ring.Stable)
	f.join("n4")
	transfer, cutover := f.driveTo(ring.Transfer), f.driveTo(ring.Cutover)
	last := f.driveTo(ring.Stable)

	restore(t, s, backup)
	held := f.ring()
	for _, id := range []string{"n1", "n2", "n3"} {
		duties := f.grant(id, last.Epoch())
		require.Equal(t, lease.Ahead, duties.Standing)
		require.Empty(t, duties.Serve)
		require.Empty(t, duties.Drop)
	}

	s.Stop()
	foreign, err := ring.New("a", "another", first.Settings(), time.Now())
	require.NoError(t, err)
	for kept, want := range map[*ring.Ring]string{first: "older than the backup", held: "an earlier restore", foreign: "has ring a with uid another"} {
		_, err := coordinator.Restore(t.Context(), restoration(t, s.Config.Store, backup, kept))
		require.ErrorContains(t, err, want)
	}
	for _, c := range []struct{ kept, want *ring.Ring }{{transfer, moved}, {cutover, last}, {last, last}} {
		restore(t, s, backup, c.kept, moved)
		require.Equal(t, c.want.Nodes(), f.ring().Nodes())
		require.Equal(t, c.kept.Epoch(), f.ring().Held())
		requireSameOwners(t, c.want, f.ring())
	}
	for _, id := range ringtest.IDs(4) {
		require.Equal(t, lease.Member, f.grant(id, last.Epoch()).Standing)
	}
	eventually(t, "the ring to be released", func() bool { return f.ring().Held() == 0 })
}

// failing is a backup file that cannot be read to its end once armed.
type failing struct {
	*bytes.Reader
	armed bool
}

func (f *failing) Read(p []byte) (int, error) {
	if f.armed && f.Len() < 4096 {
		return 0, io.ErrClosedPipe
	}
	return f.Reader.Read(p[:min(len(p), 4096)])
}

// interrupt returns the error of a restore whose file fails near its end.
func interrupt(t *testing.T, store ringstore.Config, backup []byte) error {
	t.Helper()
	file := &failing{Reader: bytes.NewReader(backup)}
	b, err := ringstore.ReadBackup(file)
	require.NoError(t, err)
	file.armed = true
	_, err = coordinator.Restore(t.Context(), coordinator.Restoration{Store: store, Backup: b, Confirm: func() error { return nil }})
	return err
}

func TestInterruptedRestoreNeverServes(t *testing.T) {
	t.Parallel()
	s := ringtest.Start(t)
	var ids []string
	for _, id := range ringtest.IDs(1500) {
		ids = append(ids, id+strings.Repeat("x", 200)) // so that the ring is stored in chunks
	}
	ringtest.Create(t, s.Admin, "a", smallTimed, ids...)
	ringtest.Create(t, s.Admin, "b", smallTimed, ringtest.IDs(50)...)
	saved, backup := ringAt(t, s.Admin, "a", 0), backUp(t, s.Admin)
	s.Stop()

	require.ErrorIs(t, interrupt(t, s.Config.Store, backup), io.ErrClosedPipe)
	s.Restart()
	require.Equal(t, saved.Checksum(), ringAt(t, ringtest.Admin(t, s.URL), "a", 0).Checksum(), "the old data is untouched")

	shared := ringstore.Config{Endpoints: []string{etcdtest.Lone(t).URL}}
	forgotten, err := ringstore.Open(t.Context(), shared)
	require.NoError(t, err)
	defer forgotten.Close()
	for _, store := range []ringstore.Config{{DataDir: t.TempDir()}, shared} {
		require.ErrorIs(t, interrupt(t, store, backup), io.ErrClosedPipe)
		_, err := ringstore.Open(t.Context(), store)
		require.ErrorContains(t, err, "run ringward restore again")
		if store.DataDir == "" {
			require.ErrorContains(t, forgotten.Sync(t.Context()), "has not finished")
			require.Error(t, forgotten.Lead(t.Context(), nil))
			require.Zero(t, forgotten.NumRings())
		}
		s.Config.Store = store
		restore(t, s, backup)
		require.Equal(t, saved.Checksum(), ringAt(t, s.Admin, "a", saved.Epoch()).Checksum())
	}
	eventually(t, "the store that was left open to follow", func() bool { return forgotten.Sync(t.Context()) == nil && forgotten.NumRings() == 2 })
}

func TestRestoreAsksAndRefusesFirst(t *testing.T) {
	t.Parallel()
	m := etcdtest.Lone(t)
	for want, s := range map[string]*ringtest.Server{"in use": ringtest.Start(t), "stop them all": ringtest.Start(t, external(m))} {
		backup := backUp(t, s.Admin)
		ringtest.Create(t, s.Admin, "a", smallTimed, "n1")
		r := restoration(t, s.Config.Store, backup)
		_, err := coordinator.Restore(t.Context(), r)
		require.ErrorContains(t, err, want)

		s.Stop()
		declined := errors.New("declined")
		r.Confirm = func() error { return declined }
		_, err = coordinator.Restore(t.Context(), r)
		require.ErrorIs(t, err, declined)
		r.Backup.Taken = time.Now().Add(time.Hour)
		_, err = coordinator.Restore(t.Context(), r)
		require.ErrorContains(t, err, "set the clock")
		s.Restart()
		require.Equal(t, 1, ringAt(t, ringtest.Admin(t, s.URL), "a", 0).NumNodes())
	}
}

func TestBackupIsOfOneInstant(t *testing.T) {
	t.Parallel()
	s := ringtest.Start(t, func(c *server.Config) { c.Coordinator.KeepEpochs = 5 })
	ringtest.Create(t, s.Admin, "a", smallTimed, "n1")
	stop, stopped := make(chan struct{}), make(chan error)
	go func() {
		for up := false; ; up = !up {
			_, err := s.Admin.Run(t.Context(), "a", change.Batch{Update: []change.Member{{ID: "n1", Fields: change.Fields{Up: &up}}}})
			select {
			case <-stop:
			default:
				if err == nil {
					continue
				}
			}
			stopped <- err
			return
		}
	}()
	var backup []byte
	eventually(t, "history to be pruned", func() bool {
		backup = backUp(t, s.Admin)
		epoch := restoration(t, s.Config.Store, backup).Backup.Rings[0].Ring.Epoch()
		require.NotContains(t, string(backup), "\ndelta "+decimal(epoch+1)+" ")
		require.Contains(t, string(backup), "\nentry "+decimal(epoch)+" ")
		return !bytes.Contains(backup, []byte("\nentry 1 "))
	})
	close(stop)
	require.NoError(t, <-stopped)
	restore(t, s, backup)
	ringAt(t, s.Admin, "a", restoration(t, s.Config.Store, backup).Backup.Rings[0].Ring.Epoch())
}

func decimal(n uint64) string { return strconv.FormatUint(n, 10) }
