package export

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/gofrs/flock"
)

const (
	lockSuffix = ".ringward-lock"
	// lockPoll is how often a taken lock is tried again.
	lockPoll = 20 * time.Millisecond
	// lockMargin is how much longer than its command another export may hold a lock.
	lockMargin = 30 * time.Second
)

var errLocked = errors.New("another export has held its lock for too long")

// lockFile is a file that serves as a lock. Its holder removes it on release,
// so that one user's export leaves nothing in the way of another's. The system
// frees the lock of a process that dies.
type lockFile struct{ *flock.Flock }

func newLockFile(path string) lockFile {
	return lockFile{flock.New(path, flock.SetFlag(os.O_RDONLY|syscall.O_NOFOLLOW))}
}

// createLockFile makes a file that every user can open, whatever the umask is:
// root and a deploying user may both export to one config.
func createLockFile(path string, text []byte) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, newFileMode)
	if err != nil {
		return err
	}
	_ = file.Chmod(newFileMode) // some file systems have no modes
	_, err = file.Write(text)
	return errors.Join(err, file.Close())
}

// isHeld reports whether this process has the lock on the file that is at the
// path now. A lock on a file that has since been removed keeps nobody out.
func (l lockFile) isHeld() bool {
	if l.Flock == nil || !l.Locked() {
		return false
	}
	locked, lockedErr := l.Stat()
	atPath, pathErr := os.Lstat(l.Path())
	return lockedErr == nil && pathErr == nil && os.SameFile(locked, atPath)
}

func (l lockFile) release() {
	if l.Flock == nil {
		return
	}
	if l.isHeld() {
		_ = os.Remove(l.Path()) // a file that stays is used again
	}
	l.Close()
}

// tryLock takes the lock if it is free, and creates its file if there is none.
func (l lockFile) tryLock() (bool, error) {
	for {
		err := createLockFile(l.Path(), nil)
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return false, err
		}
		locked, err := l.TryLock()
		if errors.Is(err, fs.ErrNotExist) {
			continue // the last holder has just removed it
		}
		if !locked || l.isHeld() {
			return locked, err
		}
		l.Close() // it was removed between the open and the lock
	}
}

// lockConfig keeps other exports from a config file. The config cannot carry the
// lock itself, since each write puts another file in its place.
func (e *exporter) lockConfig(ctx context.Context, file string) (lockFile, error) {
	lock := newLockFile(hiddenPath(file, lockSuffix))
	limited, cancel := context.WithTimeoutCause(ctx, e.ExecTimeout+lockMargin, errLocked)
	defer cancel()
	for attempt := 0; ; attempt++ {
		locked, err := lock.tryLock()
		if err != nil {
			return lockFile{}, fmt.Errorf("cannot write %s: %w", file, err)
		}
		if locked {
			return lock, nil
		}
		if attempt == 0 {
			e.notifyf("Waiting for another export of %s.", file)
		}
		select {
		case <-time.After(lockPoll):
		case <-limited.Done():
			return lockFile{}, fmt.Errorf("cannot write %s: %w", file, context.Cause(limited))
		}
	}
}
