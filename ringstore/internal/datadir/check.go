// Package datadir says whether the embedded etcd's files are whole, before etcd
// opens them. On damaged ones etcd hangs, panics, or starts with less than it
// had, and it cuts off whatever it cannot read of its log. This package never
// writes to etcd's files.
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
	dbPath, logPath := etcdpaths.ToBackendFileName(dir), etcdpaths.ToWALDir(dir)
	db, dbErr := readDatabase(dbPath)
	log, logErr := readLog(logPath)

	neverWritten := errors.Is(dbErr, errMissing) || errors.Is(dbErr, errEmpty) || dbErr == nil && db.applied == 0
	if known.New && neverWritten && errors.Is(logErr, errMissing) {
		return nil
	}
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is missing", dir)
	}
	if dbErr != nil {
		return fmt.Errorf("the database %s %w", dbPath, dbErr)
	}
	if logErr != nil {
		return fmt.Errorf("the log in %s %w", logPath, logErr)
	}
	if written := max(db.applied, known.LogIndex); log.last < written {
		return fmt.Errorf("the log in %s is cut short: it can be read up to entry %d, and %d were written", logPath, log.last, written)
	}
	if db.applied < log.snapshot {
		return fmt.Errorf("the database %s is older than the log: it ends at entry %d, and the log goes on from entry %d", dbPath, db.applied, log.snapshot)
	}
	if db.seal.Transaction == known.Seal.Transaction && db.seal != known.Seal {
		return fmt.Errorf("the database %s is garbled: its checksum is not the one that it was closed with", dbPath)
	}
	return nil
}

// These go on from the name of a file.
var (
	errMissing = errors.New("is missing")
	errEmpty   = errors.New("is empty")
)

// unreadable words an error of the file system, to go on from the name of a file.
func unreadable(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return errMissing
	}
	return fmt.Errorf("cannot be opened: %w", err)
}

// garbled words an error in a file's content in the same way.
func garbled(err error) error { return fmt.Errorf("is garbled: %w", err) }
