package kv

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"

	"github.com/ringward/ringward/client/records"
	"github.com/ringward/ringward/client/storetest"
)

// docs/records.md quotes this test.
func TestTheStorageConforms(t *testing.T) {
	err := storetest.CheckStorage(t.Context(), storetest.Subject[records.Storage]{
		Open: func(dir string) (records.Storage, func() error, error) {
			s, err := openStorage(filepath.Join(dir, "kv.db"))
			return s, s.db.Close, err
		},
	})
	require.NoError(t, err)
}

func TestImportHoldsNoJSONRecordPastTheLimit(t *testing.T) {
	store := records.Store{Storage: new(records.Memory), Earlier: firstRelease}
	from := strings.NewReader(`{"value": "` + strings.Repeat("A", 8*MaxValue))
	require.ErrorIs(t, store.Import(t.Context(), from), ErrTooLong)
	require.Greater(t, from.Len(), 5*MaxValue, "the rest is not read")
}

func TestAFileOfALaterFormatIsRefused(t *testing.T) {
	file := filepath.Join(t.TempDir(), "kv.db")
	db, err := bolt.Open(file, 0o600, nil)
	require.NoError(t, err)
	require.NoError(t, db.Update(func(tx *bolt.Tx) error {
		_, err := tx.CreateBucket([]byte("format-3"))
		return err
	}))
	require.NoError(t, db.Close())
	_, err = openStorage(file)
	require.ErrorContains(t, err, `has format "format-3"`)
}
