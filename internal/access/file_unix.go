//go:build unix

package access

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

func keepOwner(next *os.File, old fs.FileInfo) error {
	owner := old.Sys().(*syscall.Stat_t)
	return next.Chown(int(owner.Uid), int(owner.Gid))
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
