package cluster

import (
	"net/http"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

func requireKept(t *testing.T, want *ring.Ring, file string) {
	t.Helper()
	kept, err := client.ReadFile(file)
	require.NoError(t, err)
	require.Equal(t, want.Checksum(), kept.Checksum(), "%s has epoch %d, not %d", file, kept.Epoch(), want.Epoch())
}

// One client runs through the restore, and the other starts from its file after it.
func TestARestoreLeavesClientsTheRingThatItDisplaced(t *testing.T) {
	t.Parallel()
	server := processtest.Serve(t)
	dir := t.TempDir()
	f := newFleet(t, func(int) []string { return []string{server.URL} }, change.Settings{}, nil)
	backup := filepath.Join(dir, "backup")
	run(t, 0, "backup", backup, "--server", server.URL)
	dial := func(file string) *client.Client {
		return ringtest.Dial(t, client.Config{Endpoints: []string{server.URL}, Ring: name, File: filepath.Join(dir, file)})
	}
	restore := func(flags ...string) {
		run(t, 0, slices.Concat([]string{"restore", backup, "--data-dir", server.DataDir, "--yes"}, flags)...)
		server.Restart()
	}
	running := dial("running")
	require.NoError(t, running.WaitFor(ringtest.Context(t), f.await(f.admin, f.join(1)).Epoch))
	stopped := dial("stopped")
	require.NoError(t, stopped.Close())
	server.Kill()
	displaced := map[string]*ring.Ring{"running": running.Ring(), "stopped": stopped.Ring()}

	restore()
	for file, c := range map[string]*client.Client{"running": running, "stopped": dial("stopped")} {
		ringtest.Until(t, c, "the restored ring", func(r *ring.Ring) bool { return r.NumNodes() == 3 })
		require.NoError(t, c.Close())
		requireKept(t, c.Ring(), filepath.Join(dir, file))
		requireKept(t, displaced[file], filepath.Join(dir, file+".before-restore"))
	}

	server.Kill()
	restore("--ring-file", filepath.Join(dir, "running.before-restore"))
	r := ringtest.Until(t, dial("running"), "the displaced ring", func(r *ring.Ring) bool { return r.NumNodes() == 4 && r.Held() == 0 })
	require.Equal(t, displaced["running"].Share("n4"), r.Share("n4"))
}

// Of the three coordinators, one is dead, one is paused, and one has no etcd.
func TestAClientStartsFromItsFileDuringAnOutage(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Lone(t)
	c := startCluster(t, []*etcdtest.Member{etcd})
	a := c.coordinators[2].admin
	ringtest.Create(t, a, name, ringtest.Timed(0), "n1", "n2")
	config := client.Config{Endpoints: c.urls(0), Ring: name, File: filepath.Join(t.TempDir(), "ring")}
	before := ringtest.Dial(t, config)
	require.NoError(t, before.Close())

	c.coordinators[0].Kill()
	c.coordinators[1].Signal(syscall.SIGSTOP)
	etcd.Kill()
	c.coordinators[2].awaitReady(t, http.StatusServiceUnavailable)
	during := ringtest.Dial(t, config)
	require.Equal(t, before.Ring().Checksum(), during.Ring().Checksum())
	require.False(t, during.Status().Connected)

	c.coordinators[1].Signal(syscall.SIGCONT)
	etcd.Restart()
	c.coordinators[2].awaitReady(t, http.StatusOK)
	require.NoError(t, during.WaitFor(ringtest.Context(t), ringtest.Run(t, a, name, ringtest.Join("n3")).Epoch))
	require.NoError(t, during.Close())
	requireKept(t, during.Ring(), config.File)
}
