package client

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/ringward/ringward/internal/durable"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// BeforeRestoreSuffix ends the name of a file that has a ring which a restore displaced.
const BeforeRestoreSuffix = ".before-restore"

// Displaces reports whether next was restored from a backup that lacks something
// of have, which may then be the only record of the members and of where the data is.
// have may be nil. A client with a Config.File keeps such a ring by itself.
func Displaces(next, have *ring.Ring) bool {
	if have == nil {
		return false
	}
	if have.Settings().Leased() {
		justRestored := have.Held() == 0 && next.Held() != 0
		return justRestored && have.Epoch() > next.Held()
	}
	// What a restore has just made is still in its backup.
	return next.IsRestoredAfter(have) && !have.IsFreshFromRestore() && len(change.Reverted(have, next)) > 0
}

// KeepDisplaced durably writes a displaced ring to a file that 'ringward restore' takes as
// --ring-file. A ring that an earlier restore left there moves to path + "-EPOCH".
func KeepDisplaced(path string, r *ring.Ring) error {
	there, err := ReadFile(path)
	isTaken := err == nil
	// A client may have crashed after setting a ring aside, and started again from an
	// older Config.File. The newer ring must stay.
	if isTaken && there.UID() == r.UID() && there.Epoch() >= r.Epoch() {
		return durable.SyncDirectory(filepath.Dir(path))
	}
	if isTaken {
		if err := os.Rename(path, fmt.Sprintf("%s-%d", path, there.Epoch())); err != nil {
			return err
		}
	}
	if err := WriteFile(path, r); err != nil {
		return err
	}
	return durable.SyncDirectory(filepath.Dir(path))
}
