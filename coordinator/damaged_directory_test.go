package coordinator_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/ringtest"
)

// The coordinator is killed, so its database may be without the last epochs too.
func TestServeNamesACutLogAndItsAdviceWorks(t *testing.T) {
	t.Parallel()
	p := processtest.Serve(t)
	a := ringtest.Admin(t, p.URL)
	backup := filepath.Join(t.TempDir(), "backup")
	ringtest.Create(t, a, "a", smallTimed, "n1")
	_, err := a.Backup(t.Context(), backup)
	require.NoError(t, err)
	lost := ringtest.Run(t, a, "a", ringtest.Join("last-to-join"))
	p.Kill()

	logs, err := filepath.Glob(filepath.Join(p.DataDir, "etcd/member/wal/*.wal"))
	require.NoError(t, err)
	log := readFile(t, logs[0])
	require.NoError(t, os.Truncate(logs[0], int64(bytes.LastIndex(log, []byte("last-to-join")))))

	refused := processtest.Spawn(t, processtest.Ringward(t), "serve", "--listen", "127.0.0.1:0", "--data-dir", p.DataDir)
	require.Equal(t, 1, refused.Wait())
	require.Regexp(t, `^.* is cut short.* 'ringward restore FILE --data-dir .*\n$`, refused.Output())

	require.Zero(t, processtest.Spawn(t, processtest.Ringward(t), "restore", backup, "--data-dir", p.DataDir, "--yes").Wait())
	p.Restart()
	require.Greater(t, ringAt(t, a, "a", 0).Epoch(), lost.Epoch)
}
