package coordinator_test

import (
	"bytes"
	"errors"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/coordinator"
	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringtest"
)

// failingFile is a backup file that cannot be read to its end once armed.
type failingFile struct {
	*bytes.Reader
	armed bool
}

func (f *failingFile) Read(p []byte) (int, error) {
	if f.armed && f.Len() < 4096 {
		return 0, io.ErrClosedPipe
	}
	return f.Reader.Read(p[:min(len(p), 4096)])
}

// interruptedRestore returns the error of a restore whose file fails near its end.
func interruptedRestore(t *testing.T, store ringstore.Config, backup []byte) error {
	t.Helper()
	file := &failingFile{Reader: bytes.NewReader(backup)}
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

	require.ErrorIs(t, interruptedRestore(t, s.Config.Store, backup), io.ErrClosedPipe)
	s.Restart()
	require.Equal(t, saved.Checksum(), ringAt(t, ringtest.Admin(t, s.URL), "a", 0).Checksum(), "the old data is untouched")

	shared := ringstore.Config{Endpoints: []string{etcdtest.Lone(t).URL}}
	// This store stands for a coordinator that nobody stopped.
	leftOpen, err := ringstore.Open(t.Context(), shared)
	require.NoError(t, err)
	defer leftOpen.Close()
	for _, store := range []ringstore.Config{{DataDir: t.TempDir()}, shared} {
		require.ErrorIs(t, interruptedRestore(t, store, backup), io.ErrClosedPipe)
		_, err := ringstore.Open(t.Context(), store)
		require.ErrorContains(t, err, "run ringward restore again")
		if store.DataDir == "" {
			require.ErrorContains(t, leftOpen.Sync(t.Context()), "has not finished")
			require.Error(t, leftOpen.Lead(t.Context(), nil))
			require.Zero(t, leftOpen.NumRings())
		}
		s.Config.Store = store
		restore(t, s, backup)
		require.Equal(t, saved.Checksum(), ringAt(t, s.Admin, "a", saved.Epoch()).Checksum())
	}
	ringtest.Eventually(t, "the store that was left open to follow", func() bool { return leftOpen.Sync(t.Context()) == nil && leftOpen.NumRings() == 2 })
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

func TestRestoreOverExternalEtcd(t *testing.T) {
	t.Parallel()
	s := ringtest.Start(t)
	m := etcdtest.Lone(t)
	ringtest.Create(t, s.Admin, "a", smallTimed, "n1")
	backup := backUp(t, s.Admin)
	store := ringstore.Config{Endpoints: []string{m.URL}}

	t.Run("another program's keys stay", func(t *testing.T) {
		etcd := m.Client()
		theirs := ringstore.Config{Endpoints: store.Endpoints, Prefix: "/app/"}
		_, err := etcd.Put(t.Context(), "/app/log/level", "debug")
		require.NoError(t, err)
		_, err = coordinator.Restore(t.Context(), restoration(t, theirs, backup))
		require.ErrorContains(t, err, "/app/log/level")
		found, err := etcd.Get(t.Context(), "/app/log/level")
		require.NoError(t, err)
		require.Len(t, found.Kvs, 1)
	})

	t.Run("its highest epoch outlives an interruption", func(t *testing.T) {
		highest := restoreUnderFastClock(t, restoration(t, store, backup))
		err := interruptedRestore(t, store, backup)
		require.ErrorIs(t, err, io.ErrClosedPipe)
		require.ErrorContains(t, err, "no coordinator serves")
		done, err := coordinator.Restore(t.Context(), restoration(t, store, backup))
		require.NoError(t, err)
		require.Greater(t, done.Rings[0].Epoch(), highest)
	})
}

func TestBackupOverwrittenDuringRestore(t *testing.T) {
	t.Parallel()
	s := ringtest.Start(t)
	other := backUp(t, s.Admin)
	ringtest.Create(t, s.Admin, "a", smallTimed, "n1")
	file := bytes.NewReader(backUp(t, s.Admin))
	b, err := ringstore.ReadBackup(file)
	require.NoError(t, err)
	s.Stop()
	_, err = coordinator.Restore(t.Context(), coordinator.Restoration{Store: s.Config.Store, Backup: b, Confirm: func() error {
		// The backup has been checked, and is yet to be written.
		file.Reset(other)
		return nil
	}})
	require.ErrorContains(t, err, "changed while")
	require.NoDirExists(t, filepath.Join(s.Config.Store.DataDir, "etcd.restoring"), "it takes room that the old data may need")
}
