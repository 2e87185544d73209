package export

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// A watch undoes every edit of its servers, so two watches that want different
// things of one pool would rewrite the file and reload the proxy for ever. To
// prevent that, a watch holds a lock file for its pool for as long as it runs,
// and says in that file what it exports. The export that comes second is refused
// before it writes anything. If the first gave way instead, a supervisor that
// restarts it would keep the two taking turns.

const watchSuffix = ".ringward-watch-"

var errWatched = errors.New("the two would overwrite each other")

// watchIdentity says what a watch exports. It is the content of the watch's lock file.
type watchIdentity struct {
	Process int    `json:"process"`
	Ring    string `json:"ring"`
	RingUID string `json:"ring_uid"`
	// Options are the settings that decide what is written, apart from the ring.
	Options watchOptions `json:"options"`
}

type watchOptions struct {
	Base   string `json:"base,omitempty"`
	Key    string `json:"key,omitempty"`
	Listen string `json:"listen,omitempty"`
}

// watchPath names the pool by a digest, since its name may have any character.
func (ed *edit) watchPath() string {
	return hiddenPath(ed.file, watchSuffix+digest([]byte(ed.pool))[:12])
}

func (e *exporter) identityFor(ed *edit) watchIdentity {
	options := watchOptions{Key: e.Options.Key, Listen: e.Options.Listen}
	if ed.isCopy {
		options.Base, _ = filepath.Abs(e.Options.Base) // it fails only without a working directory
	}
	return watchIdentity{Process: os.Getpid(), Ring: ed.ring.Name(), RingUID: ed.ring.UID(), Options: options}
}

// checkWatch fails if another process watches the pool and would undo the edit.
// Otherwise it reports whether this export is a watch that has yet to take the lock.
func (e *exporter) checkWatch(ed *edit) (mustLock bool, err error) {
	if e.watchLock.isHeld() && e.watchLock.Path() == ed.watchPath() {
		return false, nil
	}
	other, err := runningWatch(ed.watchPath())
	if err != nil {
		return false, err
	}
	if other == nil {
		return e.isWatch, nil
	}
	own := e.identityFor(ed)
	var difference string
	switch {
	case other.Ring != own.Ring:
		difference = fmt.Sprintf("ring %.80q", other.Ring)
	case !e.isWatch:
		return false, nil
	case other.RingUID != own.RingUID:
		difference = "another ring of the same name"
	case other.Options != own.Options:
		difference = "the same ring with another --base, --key or --listen"
	default:
		return false, nil
	}
	return false, fmt.Errorf("process %d already keeps %.80q in %s current, from %s, and %w: stop that export --watch, or name another --pool or --output",
		other.Process, ed.pool, ed.name, difference, errWatched)
}

// runningWatch returns the identity of the watch that holds a lock file, or nil if none does.
func runningWatch(path string) (*watchIdentity, error) {
	probe := newLockFile(path)
	isFree, err := probe.TryRLock()
	probe.Close()
	if isFree || errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	held, err := readContent(path)
	if err != nil || !held.Exists {
		return nil, err
	}
	var identity watchIdentity
	if err := json.Unmarshal(held.Text, &identity); err != nil {
		return nil, fmt.Errorf("%s: %w", path, errChangedMeanwhile) // a new watch is writing it
	}
	return &identity, nil
}

// lockWatch makes this export the pool's watch. The caller holds the config's
// lock, and has seen under it that no watch is running.
func (e *exporter) lockWatch(ctx context.Context, ed *edit) error {
	e.watchLock.release()
	text, err := json.Marshal(e.identityFor(ed))
	if err != nil {
		return err
	}
	_ = os.Remove(ed.watchPath()) // a watch that was killed leaves its file
	if err := createLockFile(ed.watchPath(), text); err != nil {
		return fmt.Errorf("cannot write %s: %w", ed.name, err)
	}
	// Another export may be probing the file, which takes a moment.
	limited, cancel := context.WithTimeout(ctx, lockMargin)
	defer cancel()
	e.watchLock = newLockFile(ed.watchPath())
	if _, err := e.watchLock.TryLockContext(limited, lockPoll); err != nil {
		return fmt.Errorf("cannot lock %s: %w", ed.watchPath(), err)
	}
	return nil
}
