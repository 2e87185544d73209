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

	etcdpaths "go.etcd.io/etcd/server/v3/storage/datadir"
)

// Check says what is wrong with the etcd files in dir, or is nil. known is what
// they are known to have held. A log whose last write was torn by a crash is whole.
//
// etcd's .snap files are not checked, since it starts from its database and its log alone.
func Check(dir string, known Progress) error {
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is missing", dir)
	}
	if !isTracked(dir) {
		known = Progress{}
	}
	dbPath, logPath := etcdpaths.ToBackendFileName(dir), etcdpaths.ToWALDir(dir)
	sealCovers := func(transaction int) bool { return transaction == known.Seal.Transaction }
	db, err := readDatabase(dbPath, sealCovers)
	if err != nil {
		return fmt.Errorf("the database %s %w", dbPath, err)
	}
	log, err := readLog(logPath)
	if err != nil {
		return fmt.Errorf("the log in %s %w", logPath, err)
	}
	written := max(db.applied, known.LogIndex)
	if log.last < written {
		return fmt.Errorf("the log in %s is cut short: it can be read up to entry %d, and %d were written", logPath, log.last, written)
	}
	if db.applied < log.snapshot {
		return fmt.Errorf("the database %s is older than the log: it ends at entry %d, and the log goes on from entry %d", dbPath, db.applied, log.snapshot)
	}
	// etcd waits for ever for an election without members. The log's first entry adds the only one.
	logAddsMember := db.applied == 0 && log.last > 0
	if !db.hasMember && !logAddsMember {
		return fmt.Errorf("the database %s is garbled: it names no etcd member", dbPath)
	}
	unusedSinceCleanStop := db.seal.Transaction == known.Seal.Transaction
	if unusedSinceCleanStop && db.seal.Checksum != known.Seal.Checksum {
		return fmt.Errorf("the database %s is garbled: its checksum is not the one that it was closed with", dbPath)
	}
	return nil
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
