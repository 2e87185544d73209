package ringstore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"

	"github.com/ringward/ringward/ringstore/internal/datadir"
)

// checkFiles refuses a data directory on which etcd would fail, or would start
// with less than it had and so hand out epochs for a second time.
func (e *embedded) checkFiles() error {
	restoreInterrupted := !fileutil.Exist(e.path(e.data)) && fileutil.Exist(e.path(stagingDir))
	if restoreInterrupted {
		return errRestoring
	}
	neverUsed := e.progress.Get() == datadir.Progress{} && e.hasNoEtcdFiles()
	if neverUsed {
		if err := e.progress.Set(datadir.Progress{New: true}); err != nil {
			return dataDirError(err)
		}
	}
	if e.holdsNothing() {
		// A first start that was killed may have left a log on which etcd would hang.
		return e.clear()
	}
	check := datadir.Check
	if e.isMember() {
		check = datadir.CheckMember
	}
	return e.explainDamage(check(e.path(e.data), e.progress.Get()))
}

// explainDamage adds to a fault in etcd's files what to do about it.
func (e *embedded) explainDamage(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("data directory %s: %w: run ringward as the user who owns its files, or give them to this one", e.dir, err)
	case e.isMember():
		return fmt.Errorf("data directory %s is damaged, and was left as it is: %w. If the other members have a quorum, move all but the backups out of it, and start this member again: it says how to replace it. If they have none, see 'ringward cluster salvage --help'", e.dir, err)
	}
	return fmt.Errorf("data directory %s is damaged, and was left as it is: %w. Put a backup in it with 'ringward restore FILE --data-dir %[1]s', which keeps the old files", e.dir, err)
}

func (e *embedded) hasNoEtcdFiles() bool {
	files, err := os.ReadDir(e.path(e.data))
	return errors.Is(err, fs.ErrNotExist) || (err == nil && len(files) == 0)
}

// noteStarted begins to track etcd's files. From here on, a database that holds
// nothing is a damaged one.
func (e *embedded) noteStarted() error {
	e.server.Server.Backend().ForceCommit()
	if err := e.progress.Set(datadir.Progress{LogIndex: e.syncedIndex()}); err != nil {
		return err
	}
	// This comes second, or a crash could leave the files marked beside the progress of other files.
	return datadir.MarkTracked(e.path(e.data))
}

// syncedIndex returns an entry that etcd has synced to its log.
//
// A lone etcd has synced an entry by the time that it counts as committed. In a
// cluster the others may commit it first. But etcd takes up no further commit until
// it has synced, so there the index that was seen before the present one is safe.
func (e *embedded) syncedIndex() uint64 {
	if !e.isMember() {
		return e.server.Server.CommittedIndex()
	}
	e.commits.Lock()
	defer e.commits.Unlock()
	if committed := e.server.Server.CommittedIndex(); committed > e.commits.last {
		e.commits.beforeLast = e.commits.last
		e.commits.last = committed
	}
	return max(e.commits.beforeLast, e.progress.Get().LogIndex)
}

// noteWritten is called before a write is answered, and before the mirror shows it.
func (e *embedded) noteWritten() {
	if !e.serving {
		return
	}
	// The write itself is durable, so it has not failed if this does.
	if err := e.progress.Advance(e.syncedIndex()); err != nil {
		e.log.Error("cannot note the data directory's progress", "error", err)
	}
}

// stopAndRead stops etcd, marks its files as tracked, and returns their progress.
// name is e.data or stagingDir.
func (e *embedded) stopAndRead(name string) (datadir.Progress, error) {
	logIndex := e.server.Server.CommittedIndex()
	if name == memberDir {
		logIndex = e.syncedIndex()
	}
	e.stop()
	if err := datadir.MarkTracked(e.path(name)); err != nil {
		return datadir.Progress{}, err
	}
	seal, err := datadir.SealOf(e.path(name))
	return datadir.Progress{LogIndex: logIndex, Seal: seal}, err
}

// stopWithChecksum stops etcd so that the next start notices any change to its database.
func (e *embedded) stopWithChecksum() error {
	progress, err := e.stopAndRead(e.data)
	if err != nil {
		return err
	}
	return e.progress.Set(progress)
}
