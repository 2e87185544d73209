package processtest

import (
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// LockCacheDir makes a directory in the user's cache, and waits until no other
// process has it locked. The tests of all checkouts share such a directory.
func LockCacheDir(name string) (dir string, unlock func(), err error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", nil, err
	}
	dir = filepath.Join(cache, "ringward", name)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", nil, err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if err := lock.Lock(); err != nil {
		return "", nil, err
	}
	return dir, func() { _ = lock.Close() }, nil
}
