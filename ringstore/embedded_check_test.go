package ringstore_test

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.uber.org/zap"

	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringtest"
)

var garblings = flag.Int("garblings", 12, "how many times to garble a data directory at random")

func TestDamagedDataDirectory(t *testing.T) {
	t.Parallel()
	l := newLifetime(t)
	t.Run("refused", l.testDamageIsRefused)
	t.Run("harmless", l.testHarmlessChangesAreAccepted)
	t.Run("no permission", l.testNoPermission)
	t.Run("random", l.testRandomDamage)
}

var garbage = bytes.Repeat([]byte("garbage!"), 512)

func (l lifetime) testDamageIsRefused(t *testing.T) {
	cutLog := func(d dataDir) {
		path, written := d.newestSegment()
		d.truncate(path, written/2)
	}
	inMidLog := func(data []byte) func(dataDir) {
		return func(d dataDir) {
			path, written := d.newestSegment()
			d.overwrite(path, written/2, data)
		}
	}
	for name, c := range map[string]struct {
		saying string
		damage func(dataDir)
		// needsProgress marks damage that etcd's files alone do not show.
		needsProgress bool
	}{
		"log cut in half":    {saying: "log .* is cut short", damage: cutLog},
		"log empty":          {saying: "log .* is garbled", damage: func(d dataDir) { d.truncate(d.segments()[0], 0) }},
		"log file deleted":   {saying: "log .* is missing", damage: func(d dataDir) { require.NoError(d.t, os.Remove(d.segments()[0])) }},
		"log deleted":        {saying: "log .* is missing", damage: func(d dataDir) { d.remove("etcd/member/wal") }},
		"garbage in the log": {saying: "log .* is (garbled|cut short)", damage: inMidLog(garbage)},
		"zeros in the log":   {saying: "log .* is (garbled|cut short)", damage: inMidLog(make([]byte, 4096))},
		"older log":          {saying: "log .* is cut short", damage: func(d dataDir) { d.replaceFrom("etcd/member/wal", l.late) }},
		"db deleted":         {saying: "database .* is missing", damage: func(d dataDir) { d.remove("etcd/member/snap/db") }},
		"db empty":           {saying: "database .* is empty", damage: func(d dataDir) { d.truncate(d.db(), 0) }},
		"db cut":             {saying: "database .* is cut short", damage: func(d dataDir) { d.truncate(d.db(), 64<<10) }},
		"db cut to a page":   {saying: "database .* is garbled", damage: func(d dataDir) { d.truncate(d.db(), 4096) }},
		"db's start garbled": {saying: "database .* is garbled", damage: func(d dataDir) { d.overwrite(d.db(), 0, bytes.Repeat(garbage, 32)) }},
		"db's pages garbled": {saying: "database .* is garbled: page", damage: func(d dataDir) { d.overwrite(d.db(), 32<<10, bytes.Repeat(garbage, 32)) }},
		"older db":           {saying: "database .* is older than the log", damage: func(d dataDir) { d.replaceFrom("etcd/member/snap", l.early) }},
		"db and log deleted": {saying: "database .* is missing", damage: func(d dataDir) { d.remove("etcd/member/snap", "etcd/member/wal") }},
		"db is a directory": {saying: "database .* cannot be opened", damage: func(d dataDir) {
			d.remove("etcd/member/snap/db")
			require.NoError(d.t, os.Mkdir(d.db(), 0o700))
		}},
		"all of etcd deleted": {saying: "etcd is missing", needsProgress: true, damage: func(d dataDir) { d.remove("etcd") }},
		"older db and log":    {saying: "log .* is cut short", needsProgress: true, damage: func(d dataDir) { d.replaceFrom("etcd", l.late) }},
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
}

// A crash leaves the database behind the log, and may tear a write that nobody was told of.
func (l lifetime) testHarmlessChangesAreAccepted(t *testing.T) {
	for name, harmless := range map[string]func(dataDir){
		"db behind the log":     func(d dataDir) { d.replaceFrom("etcd/member/snap", l.late) },
		"plain copy":            func(dataDir) {},
		"no progress file":      func(d dataDir) { d.remove("progress") },
		"garbled progress file": func(d dataDir) { d.overwrite(d.file("progress"), 0, garbage) },
		"torn tail":             func(d dataDir) { d.tear() },
		"torn tail, at file end": func(d dataDir) {
			d.tear()
			path, written := d.newestSegment()
			d.truncate(path, written)
		},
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
			d.requireHolds(l.newest) // the first start must leave it whole
		})
	}
}

func (l lifetime) testNoPermission(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("root may open any file")
	}
	d := l.stopped.copy(t)
	require.NoError(t, os.Chmod(d.db(), 0o400))
	_, err := ringstore.Open(t.Context(), ringstore.Config{DataDir: d.path})
	require.ErrorContains(t, err, "the user who owns its files")
}

func (l lifetime) testRandomDamage(t *testing.T) {
	for seed := range uint64(*garblings) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			d, random := l.stopped.copy(t), rand.New(rand.NewPCG(seed, 0))
			path, size := d.newestSegment()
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

// records returns a backup's lines, but for those that tell when it was taken.
func records(backup []byte) [][]byte {
	lines := bytes.Split(bytes.TrimSpace(backup), []byte("\n"))
	return lines[2 : len(lines)-1]
}

// The log of a first start has a header before it has the entry that adds the member.
func TestFirstStartThatWasKilledGoesOn(t *testing.T) {
	t.Parallel()
	d := dataDir{t: t, path: t.TempDir()}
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

// The mirror may show a write, and clients may hear of it, before the writer has its answer.
func TestLogMustHoldWhatTheMirrorHasShown(t *testing.T) {
	t.Parallel()
	d := dataDir{t: t, path: t.TempDir()}
	s := open(t, ringstore.Config{DataDir: d.path})
	s.create("garbled")
	s.synced("garbled")
	before := d.read(d.file("progress"))

	require.NoError(t, s.GarbleRing(t.Context(), "garbled"))
	require.NotNil(t, s.awaitDamage("garbled"))
	require.NotEqual(t, string(before), string(d.read(d.file("progress"))))
}
