package ringstore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/ringward/ringward/ringstore/internal/datadir"
)

// checkFiles refuses a data directory on which etcd would fail, or would start
// with less than it had and so hand out epochs for a second time.
func (e *embedded) checkFiles() error {
	neverUsed := e.progress.Get() == datadir.Progress{} && e.hasNoEtcdFiles()
	if neverUsed {
		if err := e.progress.Set(datadir.Progress{New: true}); err != nil {
			return dataDirError(err)
		}
	}
	if e.progress.Get().New && datadir.HoldsNoKeys(e.path(etcdDir)) {
		// A first start that was killed may have left a log on which etcd would hang.
		return os.RemoveAll(e.path(etcdDir))
	}
	err := datadir.Check(e.path(etcdDir), e.progress.Get())
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("data directory %s: %w: run ringward as the user who owns its files, or give them to this one", e.dir, err)
	}
	return fmt.Errorf("data directory %s is damaged, and was left as it is: %w. Put a backup in it with 'ringward restore FILE --data-dir %[1]s', which keeps the old files", e.dir, err)
}

func (e *embedded) hasNoEtcdFiles() bool {
	files, err := os.ReadDir(e.path(etcdDir))
	return errors.Is(err, fs.ErrNotExist) || (err == nil && len(files) == 0)
}

// noteStarted begins to track etcd's files. From here on, a database that holds
// nothing is a damaged one.
func (e *embedded) noteStarted() error {
	e.server.Server.Backend().ForceCommit()
	if err := e.progress.Set(datadir.Progress{LogIndex: e.server.Server.CommittedIndex()}); err != nil {
		return err
	}
	// This comes second, or a crash could leave the files marked beside the progress of other files.
	return datadir.MarkTracked(e.path(etcdDir))
}

// noteWritten is called before a write is answered. etcd has synced an entry to
// its log by the time that it counts as committed.
func (e *embedded) noteWritten() {
	if !e.serving {
		return
	}
	// The write itself is durable, so it has not failed if this does.
	if err := e.progress.Advance(e.server.Server.CommittedIndex()); err != nil {
		e.log.Error("cannot note the data directory's progress", "error", err)
	}
}

// stopAndRead stops etcd, marks its files as tracked, and returns their progress.
// name is etcdDir or stagingDir.
func (e *embedded) stopAndRead(name string) (datadir.Progress, error) {
	logIndex := e.server.Server.CommittedIndex()
	e.stop()
	if err := datadir.MarkTracked(e.path(name)); err != nil {
		return datadir.Progress{}, err
	}
	seal, err := datadir.SealOf(e.path(name))
	return datadir.Progress{LogIndex: logIndex, Seal: seal}, err
}

// stopWithChecksum stops etcd so that the next start notices any change to its database.
func (e *embedded) stopWithChecksum() error {
	progress, err := e.stopAndRead(etcdDir)
	if err != nil {
		return err
	}
	return e.progress.Set(progress)
}
