package cluster

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ringtest"
)

func TestBackupAndRestoreCommands(t *testing.T) {
	t.Parallel()
	server := processtest.Serve(t)
	a := ringtest.Admin(t, server.URL)
	dir := t.TempDir()
	file := filepath.Join(dir, "backup")
	ringtest.Create(t, a, name, ringtest.Timed(0), "n1")
	require.NoError(t, os.WriteFile(file, []byte("last week's"), 0o644))
	require.Contains(t, run(t, 0, "backup", file, "--server", server.URL), "saved 1 ring")
	info, err := os.Stat(file)
	require.NoError(t, err)
	require.EqualValues(t, 0o600, info.Mode())
	whole, err := os.ReadFile(file)
	require.NoError(t, err)
	ringtest.Run(t, a, name, ringtest.Join("n2"))

	server.Kill()
	run(t, 1, "backup", file, "--server", server.URL)
	for saying, data := range map[string][]byte{
		"cut short":               whole[:len(whole)/2],
		"checksum does not match": bytes.Replace(whole, []byte("n1.test"), []byte("n9.test"), 1),
		"has format 2":            bytes.Replace(whole, []byte("format 1"), []byte("format 2"), 1),
	} {
		bad := filepath.Join(t.TempDir(), "bad")
		require.NoError(t, os.WriteFile(bad, data, 0o600))
		require.Contains(t, run(t, 1, "restore", bad, "--data-dir", filepath.Join(dir, "new")), saying)
	}
	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, files, 1, "what failed left something behind")

	require.Contains(t, run(t, 2, "restore", file, "--data-dir", server.DataDir), "--yes")
	require.Contains(t, run(t, 0, "restore", file, "--data-dir", server.DataDir, "--yes"), "The old data is in")
	server.Restart()
	r, err := a.Ring(t.Context(), name)
	require.NoError(t, err)
	require.Len(t, r.Nodes, 1)
}

func TestRestoreUnderRunningNodes(t *testing.T) {
	t.Parallel()
	server := processtest.Serve(t)
	dir := t.TempDir()
	f := startFleet(t, func(int) []string { return []string{server.URL} }, 1)
	backup, kept := filepath.Join(dir, "backup"), filepath.Join(dir, "kept.json")
	run(t, 0, "backup", backup, "--server", server.URL)
	restore := func(flags ...string) (epoch uint64) {
		server.Kill()
		said := run(t, 0, append([]string{"restore", backup, "--data-dir", server.DataDir, "--yes"}, flags...)...)
		server.Restart()
		epoch, err := strconv.ParseUint(regexp.MustCompile(`epoch (\d+), held`).FindStringSubmatch(said)[1], 10, 64)
		require.NoError(t, err)
		return epoch
	}
	released := func(epoch uint64) {
		ringtest.Until(t, f.client, "the hold to end", func(r *ring.Ring) bool { return r.Epoch() > epoch && r.Held() == 0 })
	}

	// Nothing has moved, so the traffic runs through it.
	released(restore())
	moved := f.await(f.admin, f.join(1))
	f.requireData()
	ringtest.Eventually(t, "a node's file to have the newest ring", func() bool {
		data, err := os.ReadFile(filepath.Join(f.dirs[0], "node", "ringward-ring.json"))
		require.NoError(t, errors.Join(err, os.WriteFile(kept, data, 0o600)))
		r, err := client.ReadFile(kept)
		return err == nil && r.Epoch() >= moved.Epoch
	})

	// Now the backup is older than the disks. With one replica, anything dropped would be lost.
	epoch := restore()
	r := ringtest.Until(t, f.client, "the nodes to be found ahead", func(r *ring.Ring) bool {
		return r.Epoch() > epoch && !slices.ContainsFunc(r.Nodes(), func(n ring.Node) bool { return n.Up })
	})
	require.NotZero(t, r.Held())

	released(restore("--ring-file", kept))
	require.Equal(t, 4, f.client.Ring().NumNodes())
	f.requireData()
}
