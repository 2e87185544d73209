package export

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"
)

const newFileMode fs.FileMode = 0o644

var errChangedMeanwhile = errors.New("something else changed it during the export: export again")

// beside names a file of ours next to a config. It is hidden, so that a pattern
// such as conf.d/* does not include it.
func beside(file, suffix string) string {
	return filepath.Join(filepath.Dir(file), "."+filepath.Base(file)+suffix)
}

// followLinks returns the file that a path leads to, which need not exist yet.
// Writing there keeps a link, as in sites-enabled, a link.
func followLinks(path string) (string, error) {
	file, err := filepath.EvalSymlinks(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	dir, name := filepath.Split(path)
	dir, err = filepath.EvalSymlinks(dir + ".")
	if err != nil {
		return "", fmt.Errorf("cannot write %s: %w", path, err)
	}
	target, _ := os.Readlink(path)
	switch {
	case target == "": // not a link
		return filepath.Join(dir, name), nil
	case filepath.IsAbs(target):
		return followLinks(target)
	}
	return followLinks(dir + "/" + target)
}

// access says who may read and write a file.
type access struct {
	mode fs.FileMode
	// owner is nil for a new file, which belongs to this process and obeys its umask.
	owner *owner
}

type owner struct{ user, group int }

func (a access) isPublic() bool { return a.mode&0o004 != 0 }

func accessOf(path string) (access, error) {
	info, err := os.Stat(path)
	if err != nil {
		return access{}, err
	}
	stat := info.Sys().(*syscall.Stat_t)
	return access{mode: info.Mode().Perm(), owner: &owner{int(stat.Uid), int(stat.Gid)}}, nil
}

// grant gives a file its owner and mode, since the proxy may be able to read it by those alone.
func (a access) grant(file *os.File) error {
	mode := a.mode
	if file.Chown(-1, a.owner.group) != nil {
		// The file stays in a group of ours, which must get no more than everyone.
		mode &= 0o707 | mode&0o007<<3
	}
	if err := file.Chmod(mode); err != nil {
		return err
	}
	_ = file.Chown(a.owner.user, -1) // only root may give a file away
	return nil
}

// replaceIfUnchanged makes the file hold next, if it still holds what was read.
// Editors take no lock, so it looks at the last moment before the rename.
func replaceIfUnchanged(file string, read, next content, a access) error {
	return replace(file, next, a, func() error {
		now, err := readContent(file)
		if err == nil && !now.equal(read) {
			return errChangedMeanwhile
		}
		return err
	})
}

// replace writes or removes a file atomically and durably, unless lastCheck fails.
func replace(file string, next content, a access, lastCheck func() error) error {
	dir := filepath.Dir(file)
	commit := func() error { return os.Remove(file) }
	if next.Exists {
		mode := a.mode
		if a.owner != nil {
			mode = 0o600 // until it is in the right group
		}
		pending, err := renameio.NewPendingFile(file, renameio.WithTempDir(dir), renameio.WithPermissions(mode))
		if err != nil {
			return err
		}
		defer pending.Cleanup() //nolint:errcheck // it only removes what a failure left behind
		if err := fill(pending.File, next.Text, a); err != nil {
			return err
		}
		commit = pending.CloseAtomicallyReplace
	}
	if err := lastCheck(); err != nil {
		return err
	}
	if err := commit(); err != nil {
		return err
	}
	// The change is made, and some file systems cannot sync a directory.
	if handle, err := os.Open(dir); err == nil {
		_ = handle.Sync()
		handle.Close()
	}
	return nil
}

func fill(file *os.File, text []byte, a access) error {
	if a.owner != nil {
		if err := a.grant(file); err != nil {
			return err
		}
	}
	if _, err := file.Write(text); err != nil {
		return err
	}
	return file.Sync()
}
