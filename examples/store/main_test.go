package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"

	"github.com/ringward/ringward/client/records"
	"github.com/ringward/ringward/client/storetest"
)

func TestTheStorageConforms(t *testing.T) {
	err := storetest.CheckStorage(t.Context(), storetest.Subject[records.Storage]{
		Open: func(dir string) (records.Storage, func() error, error) {
			db, err := bolt.Open(filepath.Join(dir, "store.db"), 0o600, nil)
			if err != nil {
				return nil, nil, err
			}
			return storage{db}, db.Close, db.Update(func(tx *bolt.Tx) error {
				_, err := tx.CreateBucketIfNotExists(bucket)
				return err
			})
		},
	})
	require.NoError(t, err)
}

func TestTheProgramIsAsShortAsTheDocsSay(t *testing.T) {
	source, err := os.ReadFile("main.go")
	require.NoError(t, err)
	require.Less(t, bytes.Count(source, []byte("\n")), 100)
}
