package datadir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.uber.org/zap"
)

// logSpan is the part of the write-ahead log that etcd would start from.
type logSpan struct {
	// snapshot is the entry up to which etcd takes the database to be complete.
	snapshot uint64
	// last is the last entry that can be read.
	last uint64
}

// readLog reads the log as etcd does when it starts. It stops without an error
// at a record that is cut short or zeroed, since a crash leaves those too.
func readLog(dir string) (span logSpan, err error) {
	if err := checkSegmentsOpen(dir); err != nil {
		return span, err
	}
	defer func() {
		// etcd panics on a record that does not hold what its type says. No checksum covers the type.
		if cause := recover(); cause != nil {
			err = garbled(fmt.Errorf("%v", cause))
		}
	}()
	snapshots, err := wal.ValidSnapshotEntries(zap.NewNop(), dir)
	if err != nil {
		return span, garbled(err)
	}
	if len(snapshots) == 0 {
		return span, garbled(errors.New("it has no record to start from"))
	}
	start := snapshots[len(snapshots)-1]
	log, err := wal.OpenForRead(zap.NewNop(), dir, start)
	if err != nil {
		return span, garbled(err)
	}
	defer log.Close()
	metadata, _, entries, err := log.ReadAll()
	if err != nil {
		return span, garbled(err)
	}
	if len(metadata) == 0 {
		return span, garbled(errors.New("it does not say whose log it is"))
	}
	return logSpan{snapshot: start.GetIndex(), last: start.GetIndex() + uint64(len(entries))}, nil
}

// checkSegmentsOpen requires that the log has files, and that etcd could open each.
func checkSegmentsOpen(dir string) error {
	files, err := os.ReadDir(dir)
	if err != nil {
		return unreadable(err)
	}
	segments := 0
	for _, entry := range files {
		if filepath.Ext(entry.Name()) != ".wal" {
			continue
		}
		file, err := os.OpenFile(filepath.Join(dir, entry.Name()), os.O_RDWR, 0)
		if err != nil {
			return unreadable(err)
		}
		_ = file.Close()
		segments++
	}
	if segments == 0 {
		return errMissing
	}
	return nil
}
