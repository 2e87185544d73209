package coordinator

import (
	"context"
	"fmt"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/transition/restore"
)

// Restoration is a backup to put in a store on which no coordinator runs.
type Restoration struct {
	Store  ringstore.Config
	Backup *ringstore.Backup
	// Kept are the ring files of clients or nodes. The newest of each ring takes
	// the place of the backup's, or is added if the backup lacks that ring.
	Kept []*ring.Ring
	// Keyring says which stored credentials the store is left with.
	Keyring ringstore.KeyringChoice
	// Reverting, unless nil, is told what will be taken back of timed rings, before Confirm.
	Reverting func([]restore.Reversion)
	// Confirm is asked before existing data is replaced, and refuses with an error.
	Confirm func() error
}

// Restored is what a restore did.
type Restored struct {
	Rings []*ring.Ring
	// Compared says that every ring of the old store could be read, so that Reverting left none out.
	Compared bool
	// Keyring is the stored credentials that are now in force, or nil if none are required.
	Keyring *ringstore.SavedKeyring
	// Aside is the directory to which an embedded etcd's old data was moved.
	Aside string
}

// Restore replaces all that a store holds by a backup. It writes nothing until
// it has worked out what every ring becomes, by the rules in transition/restore.
func Restore(ctx context.Context, r Restoration) (Restored, error) {
	sources, err := restore.Sources(r.Backup.Rings, r.Kept)
	if err != nil {
		return Restored{}, err
	}
	if err := restore.CheckClock("the backup was taken", r.Backup.Taken, time.Now()); err != nil {
		return Restored{}, err
	}
	target, err := ringstore.OpenTarget(ctx, r.Store)
	if err != nil {
		return Restored{}, err
	}
	defer target.Close()
	if err := restore.CheckClock("the data directory was in use", target.Used, time.Now()); err != nil {
		return Restored{}, fmt.Errorf("%w; if it is right, restore into another directory", err)
	}
	keyring, err := target.ChooseKeyring(ctx, r.Backup, r.Keyring)
	if err != nil {
		return Restored{}, err
	}
	present, compared := target.PresentRings(ctx)
	if r.Reverting != nil {
		r.Reverting(restore.Reversions(present, sources, time.Now()))
	}
	if target.Occupied {
		if err := r.Confirm(); err != nil {
			return Restored{}, err
		}
	}

	conditions := restore.Conditions{Taken: r.Backup.Taken, Now: time.Now(), Highest: target.Highest}
	done := Restored{Compared: compared, Keyring: keyring}
	var results []restore.Result
	for _, source := range sources {
		result, err := source.Restore(conditions)
		if err != nil {
			return Restored{}, err
		}
		results = append(results, result)
		done.Rings = append(done.Rings, result.Step.Ring)
	}
	done.Aside, err = target.Restore(ctx, r.Backup, results)
	return done, err
}
