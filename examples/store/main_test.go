package main

import (
	"bytes"
	"os"
	"os/exec"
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

func TestTheProgramRefusesAnIdentityWithoutItsData(t *testing.T) {
	const dirVariable = "STORE_TEST_DIR"
	if dir := os.Getenv(dirVariable); dir != "" {
		os.Args = []string{"store", "--id", "a", "--dir", dir, "--listen", "no address"}
		main()
	}
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "ringward-node.json"), []byte("{}"), 0o600))
	program := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name())
	program.Env = append(os.Environ(), dirVariable+"="+dir)
	output, err := program.CombinedOutput()
	require.Error(t, err)
	require.Contains(t, string(output), "store.db is gone")
	require.NoFileExists(t, filepath.Join(dir, "store.db"))
}
