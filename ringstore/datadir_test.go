package ringstore_test

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/cespare/xxhash/v2"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringtest"
)

// dataDir is a data directory on which no store runs.
type dataDir struct {
	t    *testing.T
	path string
}

func (d dataDir) file(name string) string { return filepath.Join(d.path, name) }
func (d dataDir) db() string              { return d.file("etcd/member/snap/db") }

// segments returns the files of the log, oldest first.
func (d dataDir) segments() []string {
	files, err := filepath.Glob(d.file("etcd/member/wal/*.wal"))
	require.NoError(d.t, err)
	return files
}

// newestSegment returns the newest file of the log, and how much of it is written.
func (d dataDir) newestSegment() (path string, written int64) {
	path = slices.Max(d.segments())
	return path, int64(len(bytes.TrimRight(d.read(path), "\x00")))
}

func (d dataDir) read(path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(d.t, err)
	return data
}

func (d dataDir) overwrite(path string, at int64, data []byte) {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	require.NoError(d.t, err)
	defer file.Close()
	_, err = file.WriteAt(data, at)
	require.NoError(d.t, err)
}

func (d dataDir) truncate(path string, size int64) { require.NoError(d.t, os.Truncate(path, size)) }

func (d dataDir) remove(names ...string) {
	for _, name := range names {
		require.NoError(d.t, os.RemoveAll(d.file(name)))
	}
}

// replaceFrom replaces a directory by the other's.
func (d dataDir) replaceFrom(name string, other dataDir) {
	d.remove(name)
	require.NoError(d.t, os.CopyFS(d.file(name), os.DirFS(other.file(name))))
}

func (d dataDir) copy(t *testing.T) dataDir {
	copied := dataDir{t: t, path: t.TempDir()}
	require.NoError(t, os.CopyFS(copied.path, os.DirFS(d.path)))
	return copied
}

// checksums has one for each of etcd's files.
func (d dataDir) checksums() map[string]uint64 {
	sums := map[string]uint64{}
	_ = filepath.WalkDir(d.file("etcd"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			sums[path] = xxhash.Sum64(d.read(path))
		}
		return nil
	})
	return sums
}

func (d dataDir) requireRefused(saying string) {
	before := d.checksums()
	for range 2 { // the first attempt must not make the second succeed
		s, err := ringstore.Open(ringtest.Context(d.t), ringstore.Config{DataDir: d.path})
		if err == nil {
			s.Close()
		}
		require.ErrorContains(d.t, err, "ringward restore FILE --data-dir "+d.path)
		require.Regexp(d.t, saying, err.Error())
	}
	require.Equal(d.t, before, d.checksums())
}

func (d dataDir) requireHolds(r *ring.Ring) {
	s := open(d.t, ringstore.Config{DataDir: d.path})
	require.Equal(d.t, r.Checksum(), s.Snapshot("a").Ring.Checksum())
	s.close()
}

// lifetime is one data directory at three times. etcd took a snapshot between the first two.
type lifetime struct {
	early, late, stopped dataDir
	newest               *ring.Ring
	backup               []byte
}

func newLifetime(t *testing.T) (l lifetime) {
	l.stopped = dataDir{t: t, path: t.TempDir()}
	for i, epochs := range []int{5, 520, 20} {
		s := open(t, ringstore.Config{DataDir: l.stopped.path})
		if i == 0 {
			s.create("a")
		}
		l.newest = s.advance(ringstore.Leadership{}, "a", epochs)
		var backup bytes.Buffer
		require.NoError(t, s.Backup(t.Context(), &backup))
		l.backup = backup.Bytes()
		s.close()
		// Most of the log's file is room for later entries, which would only slow the copies.
		path, written := l.stopped.newestSegment()
		l.stopped.truncate(path, written+64<<10)
		l.stopped.remove("etcd/member/wal/0.tmp", "etcd/member/wal/1.tmp")
		switch i {
		case 0:
			l.early = l.stopped.copy(t)
		case 1:
			l.late = l.stopped.copy(t)
		}
	}
	return l
}

// tear adds the first sector of a record of 2,000 bytes to the log. Records start at multiples of 8.
func (d dataDir) tear() {
	path, written := d.newestSegment()
	d.overwrite(path, (written+7)/8*8, append([]byte{0xd0, 0x07, 0, 0, 0, 0, 0, 0}, bytes.Repeat([]byte{0xff}, 504)...))
}
