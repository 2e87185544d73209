// Package datadir says whether the embedded etcd's files are whole, before etcd
// opens them. On damaged ones etcd hangs, panics, or starts with less than it
// had, and it cuts off whatever it cannot read of its log. This package never
// writes to etcd's files.
//
// etcd keeps two things. The log is its write-ahead log, to which each write is
// synced before it is answered. The database is a bbolt file with the effect of
// the log's entries up to some point; at a start, etcd applies the rest again.
package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	etcdpaths "go.etcd.io/etcd/server/v3/storage/datadir"
)

// Check says what is wrong with the etcd files in dir, or is nil. known is what
// they are known to have held. A log whose last write was torn by a crash is whole.
//
// etcd's .snap files are not checked, since it starts from its database and its log alone.
func Check(dir string, known Progress) error { return check(dir, known, alone) }

// CheckMember is Check for a member of a cluster. After a crash its database may
// be ahead of its log, since it applies what the others have committed. Or it may
// be about to be replaced by one that the leader has sent.
func CheckMember(dir string, known Progress) error { return check(dir, known, inCluster) }

type setting int

const (
	alone setting = iota
	inCluster
)

func check(dir string, known Progress, where setting) error {
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is missing", dir)
	}
	if !isTracked(dir) {
		known = Progress{}
	}
	dbPath, logPath := etcdpaths.ToBackendFileName(dir), etcdpaths.ToWALDir(dir)
	db, err := readSealed(dbPath, known.Seal)
	if err != nil {
		return err
	}
	log, err := readLog(logPath)
	if err != nil {
		return fmt.Errorf("the log in %s %w", logPath, err)
	}
	written := known.LogIndex
	if where == alone {
		written = max(written, db.applied)
	}
	if log.last < written {
		return fmt.Errorf("the log in %s is cut short: it can be read up to entry %d, and %d were written", logPath, log.last, written)
	}
	received := filepath.Join(etcdpaths.ToSnapDir(dir), fmt.Sprintf("%016x.snap.db", log.snapshot))
	if where == inCluster && db.applied < log.snapshot && fileutil.Exist(received) {
		dbPath = received // etcd will put it in the database's place
		db, err = readSealed(dbPath, Seal{})
		if err != nil {
			return err
		}
	}
	if db.applied < log.snapshot {
		return fmt.Errorf("the database %s is older than the log: it ends at entry %d, and the log goes on from entry %d", dbPath, db.applied, log.snapshot)
	}
	// etcd waits for ever for an election without members. The log's first entry adds the only one.
	logAddsMember := db.applied == 0 && log.last > 0
	if !db.hasMember && !logAddsMember {
		return fmt.Errorf("the database %s is garbled: it names no etcd member", dbPath)
	}
	return nil
}

// readSealed reads a database, and compares it with the seal of its last clean stop.
func readSealed(path string, seal Seal) (database, error) {
	sealCovers := func(transaction int) bool { return transaction == seal.Transaction }
	db, err := readDatabase(path, sealCovers)
	if err != nil {
		return db, fmt.Errorf("the database %s %w", path, err)
	}
	if sealCovers(db.seal.Transaction) && db.seal.Checksum != seal.Checksum {
		return db, fmt.Errorf("the database %s is garbled: its checksum is not the one that it was closed with", path)
	}
	return db, nil
}

// CopyDatabase copies the database in dir to a new file, if it is whole.
func CopyDatabase(dir string, known Progress, to string) error {
	if !isTracked(dir) {
		known = Progress{}
	}
	path := etcdpaths.ToBackendFileName(dir)
	if _, err := readSealed(path, known.Seal); err != nil {
		return err
	}
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: time.Second})
	if err != nil {
		return err
	}
	defer db.Close()
	return db.View(func(tx *bbolt.Tx) error { return tx.CopyFile(to, 0o600) })
}

// HoldsNoEntries reports whether the log in dir is absent, or whole and without any entry.
func HoldsNoEntries(dir string) bool {
	log, err := readLog(etcdpaths.ToWALDir(dir))
	return errors.Is(err, errMissing) || (err == nil && log.last == 0)
}

// HoldsNoKeys reports whether the database in dir is absent, or whole and without any key.
func HoldsNoKeys(dir string) bool {
	db, err := readDatabase(etcdpaths.ToBackendFileName(dir), trustNone)
	if err != nil {
		return errors.Is(err, errMissing) || errors.Is(err, errEmpty)
	}
	return !db.hasKeys
}

// The errors of this package's readers are the second half of a sentence that
// begins with the name of a file: "the database X" "is missing".
var (
	errMissing = errors.New("is missing")
	errEmpty   = errors.New("is empty")
)

// unreadable words an error of the file system in that way.
func unreadable(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return errMissing
	}
	return fmt.Errorf("cannot be opened: %w", err)
}

// garbled words an error in a file's content in that way.
func garbled(err error) error { return fmt.Errorf("is garbled: %w", err) }
