// Package disk makes a change to a directory survive a crash, which a rename
// alone does not. It writes no file.
package disk

import (
	"errors"
	"os"
	"runtime"
)

// SyncDirectory makes the renames and new entries in a directory durable.
func SyncDirectory(path string) error {
	if runtime.GOOS == "windows" { // which cannot sync a directory
		return nil
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
