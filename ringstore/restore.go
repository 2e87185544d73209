package ringstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/transition/restore"
)

// restoring is in the format key from the first write of a restore until the
// last, and keeps every coordinator from serving. Meanwhile lastCommitKey holds
// Target.Highest. The first write deletes the rings that this was read from, and
// the restore that follows an interruption still needs it.
const restoring = "restoring"

var (
	errRestoring = refusal.Unavailable.Errorf("a restore into this store has not finished: wait for it, or run ringward restore again")
	errInUse     = errors.New("a coordinator is running on this etcd: stop them all, restore, and start them again")
)

// historyAreas are what a restore empties beside liveArea.
var historyAreas = []string{logArea, pastArea, chunkArea, stagedArea, backupArea}

// Target is a store that is about to be replaced by a backup.
type Target struct {
	// Occupied says that it holds data.
	Occupied bool
	// Highest is the highest epoch or change id in an external etcd. An embedded
	// one is not asked, since it may be damaged.
	Highest uint64
	// Used is when an embedded etcd was last started or restored.
	Used time.Time

	// keyring is what Restore writes, as ChooseKeyring has settled it. With nil it writes none.
	keyring *SavedKeyring

	s *Store
}

// OpenTarget writes no data. It refuses a store that a coordinator is leading.
func OpenTarget(ctx context.Context, config Config) (*Target, error) {
	t := &Target{s: newStore(config)}
	var err error
	if len(config.Endpoints) > 0 {
		err = t.openExternal(ctx, config)
	} else {
		err = t.openEmbedded(config)
	}
	if err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// Close lets go of the store.
func (t *Target) Close() { t.s.Close() }

// Restore replaces all that the store holds by a backup. The results are one for
// each of the backup's rings, in its order, and then any for rings that it lacks.
// It returns where an embedded etcd's old data went, if it had any.
func (t *Target) Restore(ctx context.Context, b *Backup, results []restore.Result) (aside string, err error) {
	if t.s.embedded == nil {
		return "", t.replaceKeys(ctx, b, results)
	}
	aside, err = t.restoreEmbedded(ctx, b, results)
	if err != nil {
		return aside, err
	}
	return aside, t.s.embedded.copyKeyring(t.keyring)
}

func (t *Target) openExternal(ctx context.Context, config Config) error {
	if err := t.s.connect(ctx, config); err != nil {
		return err
	}
	format, err := t.s.readFormat(ctx)
	if err != nil {
		return err
	}
	if format == "" {
		if err := t.checkNoForeignKeys(ctx); err != nil {
			return err
		}
	}
	if err := t.awaitNoLeader(ctx); err != nil {
		return err
	}
	return t.inspectRings(ctx)
}

// checkNoForeignKeys is for a prefix that no coordinator has used. It refuses
// one with any key that a restore would delete, since that is another program's.
func (t *Target) checkNoForeignKeys(ctx context.Context) error {
	for _, area := range append([]string{liveArea}, historyAreas...) {
		for kv, err := range t.s.newReader().keys(ctx, area, prefixEnd(area), 1) {
			if err != nil {
				return err
			}
			return fmt.Errorf("etcd has the key %.200q, which a restore would delete, and no sign that Ringward wrote it: choose another --etcd-prefix", kv.Key)
		}
	}
	return nil
}

// awaitNoLeader waits as long as the key of a leader that was killed can last.
// A key that outlasts that is a running coordinator's.
func (t *Target) awaitNoLeader(ctx context.Context) error {
	deadline := time.Now().Add(leaderTTL + probeTimeout)
	for {
		found, err := t.s.get(ctx, leaderKey)
		if err != nil || len(found.Kvs) == 0 {
			return err
		}
		if time.Now().After(deadline) {
			return errInUse
		}
		time.Sleep(probeEvery)
	}
}

// inspectRings sets Occupied and Highest. It passes over values that it cannot
// decode, since such damage may be why a restore is wanted.
func (t *Target) inspectRings(ctx context.Context) error {
	r := t.s.newReader()
	for kv, err := range r.keysWithPrefix(ctx, liveArea) {
		if err != nil {
			return err
		}
		leaf := t.s.parse(kv.Key).leaf
		switch {
		case leaf == headLeaf:
			h, _ := decode[head](ctx, r, kv)
			t.Occupied = true
			t.Highest = max(t.Highest, h.Epoch)
		case leaf == lastChangeLeaf, string(kv.Key) == t.s.prefix+lastCommitKey:
			number, _ := decode[uint64](ctx, r, kv)
			t.Highest = max(t.Highest, number)
		}
	}
	return nil
}
