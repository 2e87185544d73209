// Package disk replaces a file in one step, and makes that survive a crash,
// which a rename alone does not.
package disk

import (
	"errors"
	"os"
	"runtime"
)

// Replace closes a staged file and, once all of it is on disk, renames it to
// path. writeErr is the error from writing the file: with one, path is left alone.
func Replace(path string, staged *os.File, writeErr error) error {
	if err := errors.Join(writeErr, staged.Sync(), staged.Close()); err != nil {
		return err
	}
	return os.Rename(staged.Name(), path)
}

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
