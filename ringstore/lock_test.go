package ringstore_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/client/pkg/v3/fileutil"

	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringtest"
)

func TestOpenWaitsForALockThatOutlastsItsHolder(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	lock, err := fileutil.TryLockFile(filepath.Join(dir, "lock"), os.O_WRONLY|os.O_CREATE, 0o600)
	require.NoError(t, err)
	const outlastsBy = 50 * time.Millisecond // the injected fault
	time.AfterFunc(outlastsBy, func() { _ = lock.Close() })

	store, err := ringstore.Open(ringtest.Context(t), ringstore.Config{DataDir: dir})
	require.NoError(t, err)
	store.Close()
}
