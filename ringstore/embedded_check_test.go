package ringstore_test

import (
	"bytes"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/cespare/xxhash/v2"
	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.uber.org/zap"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringtest"
)

var garblings = flag.Int("garblings", 12, "how many times to garble a data directory at random")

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

// log returns the newest file of the log, and how much of it is written.
func (d dataDir) log() (path string, written int64) {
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

func (d dataDir) cut(path string, size int64) { require.NoError(d.t, os.Truncate(path, size)) }

func (d dataDir) remove(names ...string) {
	for _, name := range names {
		require.NoError(d.t, os.RemoveAll(d.file(name)))
	}
}

// take replaces a directory by the other's.
func (d dataDir) take(name string, other dataDir) {
	d.remove(name)
	require.NoError(d.t, os.CopyFS(d.file(name), os.DirFS(other.file(name))))
}

func (d dataDir) copy(t *testing.T) dataDir {
	copied := dataDir{t, t.TempDir()}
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
	l.stopped = dataDir{t, t.TempDir()}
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
		path, written := l.stopped.log()
		l.stopped.cut(path, written+64<<10)
		l.stopped.remove("etcd/member/wal/0.tmp", "etcd/member/wal/1.tmp")
		if i < 2 {
			l.early, l.late = l.late, l.stopped.copy(t)
		}
	}
	return l
}

func TestDamagedDataDirectory(t *testing.T) {
	t.Parallel()
	l := newLifetime(t)
	garbage := bytes.Repeat([]byte("garbage!"), 512)
	cutLog := func(d dataDir) { path, written := d.log(); d.cut(path, written/2) }
	inMidLog := func(data []byte) func(dataDir) {
		return func(d dataDir) { path, written := d.log(); d.overwrite(path, written/2, data) }
	}
	for name, c := range map[string]struct {
		saying string
		damage func(dataDir)
		// needsProgress marks damage that etcd's files alone do not show.
		needsProgress bool
	}{
		"log cut in half":    {saying: "log .* is cut short", damage: cutLog},
		"log empty":          {saying: "log .* is garbled", damage: func(d dataDir) { d.cut(d.segments()[0], 0) }},
		"log file deleted":   {saying: "log .* is missing", damage: func(d dataDir) { require.NoError(d.t, os.Remove(d.segments()[0])) }},
		"log deleted":        {saying: "log .* is missing", damage: func(d dataDir) { d.remove("etcd/member/wal") }},
		"garbage in the log": {saying: "log .* is (garbled|cut short)", damage: inMidLog(garbage)},
		"zeros in the log":   {saying: "log .* is (garbled|cut short)", damage: inMidLog(make([]byte, 4096))},
		"older log":          {saying: "log .* is cut short", damage: func(d dataDir) { d.take("etcd/member/wal", l.late) }},
		"db deleted":         {saying: "database .* is missing", damage: func(d dataDir) { d.remove("etcd/member/snap/db") }},
		"db empty":           {saying: "database .* is empty", damage: func(d dataDir) { d.cut(d.db(), 0) }},
		"db cut":             {saying: "database .* is cut short", damage: func(d dataDir) { d.cut(d.db(), 64<<10) }},
		"db cut to a page":   {saying: "database .* is garbled", damage: func(d dataDir) { d.cut(d.db(), 4096) }},
		"db's start garbled": {saying: "database .* is garbled", damage: func(d dataDir) { d.overwrite(d.db(), 0, bytes.Repeat(garbage, 32)) }},
		"db's pages garbled": {saying: "database .* is garbled: page", damage: func(d dataDir) { d.overwrite(d.db(), 32<<10, bytes.Repeat(garbage, 32)) }},
		"older db":           {saying: "database .* is older than the log", damage: func(d dataDir) { d.take("etcd/member/snap", l.early) }},
		"db and log deleted": {saying: "database .* is missing", damage: func(d dataDir) { d.remove("etcd/member/snap", "etcd/member/wal") }},
		"db is a directory": {saying: "database .* cannot be opened", damage: func(d dataDir) {
			d.remove("etcd/member/snap/db")
			require.NoError(d.t, os.Mkdir(d.db(), 0o700))
		}},
		"all of etcd deleted": {saying: "etcd is missing", needsProgress: true, damage: func(d dataDir) { d.remove("etcd") }},
		"older db and log":    {saying: "log .* is cut short", needsProgress: true, damage: func(d dataDir) { d.take("etcd", l.late) }},
		"a digit in the db": {saying: "database .* checksum", needsProgress: true, damage: func(d dataDir) {
			d.overwrite(d.db(), 0, bytes.ReplaceAll(d.read(d.db()), []byte(`{"epoch":100,`), []byte(`{"epoch":101,`)))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			d := l.stopped.copy(t)
			c.damage(d)
			d.requireRefused(c.saying)
			if !c.needsProgress {
				d.remove("progress") // as the first version left its directories
				d.requireRefused(c.saying)
			}
		})
	}

	// A crash leaves the database behind the log, and may tear a write that nobody was told of.
	for name, harmless := range map[string]func(dataDir){
		"db behind the log":      func(d dataDir) { d.take("etcd/member/snap", l.late) },
		"no progress file":       func(d dataDir) { d.remove("progress") },
		"garbled progress file":  func(d dataDir) { d.overwrite(d.file("progress"), 0, garbage) },
		"torn tail":              func(d dataDir) { d.tear() },
		"torn tail, at file end": func(d dataDir) { d.tear(); path, written := d.log(); d.cut(path, written) },
		"snapshot files deleted": func(d dataDir) {
			files, _ := filepath.Glob(d.file("etcd/member/snap/*.snap"))
			require.NotEmpty(d.t, files)
			for _, file := range files {
				require.NoError(d.t, os.Remove(file))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := l.stopped.copy(t)
			harmless(d)
			d.requireHolds(l.newest)
			d.requireHolds(l.newest)
		})
	}

	t.Run("no permission", func(t *testing.T) {
		if os.Geteuid() == 0 {
			t.Skip("root may open any file")
		}
		d := l.stopped.copy(t)
		require.NoError(t, os.Chmod(d.db(), 0o400))
		_, err := ringstore.Open(t.Context(), ringstore.Config{DataDir: d.path})
		require.ErrorContains(t, err, "the user who owns its files")
	})

	for seed := range uint64(*garblings) {
		t.Run(fmt.Sprint("random ", seed), func(t *testing.T) {
			d, random := l.stopped.copy(t), rand.New(rand.NewPCG(seed, 0))
			path, size := d.log()
			if seed%3 != 0 {
				path, size = d.db(), int64(len(bytes.TrimRight(d.read(d.db()), "\x00")))
			}
			noise := make([]byte, 1<<random.IntN(13))
			for i := range noise {
				noise[i] = byte(random.Uint32())
			}
			d.overwrite(path, random.Int64N(size), noise)
			s, err := ringstore.Open(ringtest.Context(t), ringstore.Config{DataDir: d.path})
			if err != nil {
				d.requireRefused("is (garbled|cut short)")
				return
			}
			defer s.Close()
			var backup bytes.Buffer
			require.NoError(t, s.Backup(t.Context(), &backup))
			require.Equal(t, records(l.backup), records(backup.Bytes()), "it started, so nothing may be lost")
		})
	}
}

// tear adds the first sector of a record of 2,000 bytes to the log. Records start at multiples of 8.
func (d dataDir) tear() {
	path, written := d.log()
	d.overwrite(path, (written+7)/8*8, append([]byte{0xd0, 0x07, 0, 0, 0, 0, 0, 0}, bytes.Repeat([]byte{0xff}, 504)...))
}

// records returns a backup's lines, but for those that tell when it was taken.
func records(backup []byte) [][]byte {
	lines := bytes.Split(bytes.TrimSpace(backup), []byte("\n"))
	return lines[2 : len(lines)-1]
}

// The log of a first start has a header before it has the entry that adds the member.
func TestFirstStartThatWasKilledGoesOn(t *testing.T) {
	t.Parallel()
	d := dataDir{t, t.TempDir()}
	require.NoError(t, os.MkdirAll(filepath.Dir(d.db()), 0o700))
	db, err := bbolt.Open(d.db(), 0o600, nil)
	require.NoError(t, err)
	require.NoError(t, db.Close())
	open(t, ringstore.Config{DataDir: t.TempDir()}).close() // this sets the size of a log, which must not change while one is made
	log, err := wal.Create(zap.NewNop(), d.file("etcd/member/wal"), []byte{0x08, 0x01})
	require.NoError(t, err)
	require.NoError(t, log.Close())
	d.requireRefused("names no etcd member")

	require.NoError(t, os.WriteFile(d.file("progress"), []byte(`{"format":1,"new":true}`), 0o600))
	open(t, ringstore.Config{DataDir: d.path}).create("a")
}
