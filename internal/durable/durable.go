// Package durable replaces a file in one step, and makes that survive a crash,
// which a rename alone does not. It takes no locks.
// It also says how much space a disk has free.
//
//	staged, err := durable.StageBeside(path, 0o600)
//	…
//	defer staged.Discard()
//	… write to staged …
//	return staged.Commit(path)
package durable

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

// Staged is a file that is being written, and does not yet have its name.
type Staged struct {
	*os.File
	renamed bool
}

// StageBeside creates a file that is to replace path. Its name starts with a
// dot, so that a pattern such as conf.d/* does not match it.
func StageBeside(path string, mode fs.FileMode) (*Staged, error) {
	return Stage(filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+"."), mode)
}

// Stage creates a file whose path is prefix and some random characters. The umask applies to mode.
func Stage(prefix string, mode fs.FileMode) (*Staged, error) {
	const randomLength = 12
	return open(prefix+rand.Text()[:randomLength], os.O_EXCL, mode)
}

// StageAt creates or empties the file at temporary. It is for a caller that holds
// a lock, and whose next write thus reuses whatever a crash has left behind.
func StageAt(temporary string, mode fs.FileMode) (*Staged, error) {
	return open(temporary, os.O_TRUNC, mode)
}

func open(path string, flag int, mode fs.FileMode) (*Staged, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|flag, mode)
	if err != nil {
		return nil, err
	}
	return &Staged{File: file}, nil
}

// Commit closes the file and puts it in place of path, for good.
func (s *Staged) Commit(path string) error {
	if err := s.Rename(path); err != nil {
		return err
	}
	return SyncDirectory(filepath.Dir(path))
}

// Rename is Commit without the wait for the directory. After a power cut, path
// may have its old content again, but never a part of the new.
func (s *Staged) Rename(path string) error {
	if err := errors.Join(s.Sync(), s.Close()); err != nil {
		return err
	}
	if err := os.Rename(s.Name(), path); err != nil {
		return err
	}
	s.renamed = true
	return nil
}

// Discard closes and removes the file, unless it has been given its name.
func (s *Staged) Discard() {
	if !s.renamed {
		_ = s.Close()
		_ = os.Remove(s.Name())
	}
}

// SyncDirectory makes the renames, removals and new entries in a directory durable.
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
