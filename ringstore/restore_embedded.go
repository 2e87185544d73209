package ringstore

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"

	"github.com/ringward/ringward/internal/durable"
	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/transition/restore"
)

// openEmbedded locks the data directory, and does not start the etcd in it.
func (t *Target) openEmbedded(config Config) error {
	e, err := lockDataDir(config)
	if err != nil {
		return err
	}
	t.s.embedded = e
	if info, err := os.Stat(e.path(e.data)); err == nil {
		t.Occupied = true
		t.Used = info.ModTime()
	}
	return nil
}

// restoreEmbedded fills a new etcd in the staging directory, and only then puts
// it in the old one's place. So the old data is never opened, and survives an
// interruption.
func (t *Target) restoreEmbedded(ctx context.Context, b *Backup, results []restore.Result) (aside string, err error) {
	e := t.s.embedded
	defer func() {
		// The old data may need the room that the staged data takes. Where there
		// is no old data, the staged data stays and keeps a coordinator from starting empty.
		if err != nil && fileutil.Exist(e.path(e.data)) {
			e.stop()
			_ = os.RemoveAll(e.path(stagingDir))
		}
	}()
	if err := t.fillStaging(ctx, b, results); err != nil {
		return "", err
	}
	return t.swapInStaging()
}

func (t *Target) fillStaging(ctx context.Context, b *Backup, results []restore.Result) error {
	e := t.s.embedded
	// An interrupted restore may have left an etcd there. The directory itself
	// stays, as the sign that a restore has not finished.
	if err := os.RemoveAll(e.path(stagingDir + "/member")); err != nil {
		return err
	}
	client, err := e.start(ctx, stagingDir)
	if err != nil {
		return err
	}
	t.s.etcd = client
	err = t.replaceKeys(ctx, b, results)
	if errors.Is(err, refusal.Full) {
		return errors.New("the backup does not fit in the quota: restore it with a larger --quota")
	}
	return err
}

// swapInStaging moves any old data aside, and the staged etcd into its place.
func (t *Target) swapInStaging() (aside string, err error) {
	e := t.s.embedded
	progress, err := e.stopAndRead(stagingDir)
	if err != nil {
		return "", err
	}
	if t.Occupied {
		if err := e.successorRecord().Write(e.path(stagingDir)); err != nil {
			return "", err
		}
		aside = e.path(fmt.Sprintf("%s.before-%d", etcdDir, time.Now().UnixMilli()))
		if err := os.Rename(e.path(e.data), aside); err != nil {
			return "", err
		}
	}
	if err := e.removeNote(); err != nil {
		return aside, err
	}
	// No coordinator starts between the two renames, so none compares the new
	// etcd's progress with the old data.
	if err := e.progress.Set(progress); err != nil {
		return aside, err
	}
	if err := os.Rename(e.path(stagingDir), e.path(etcdDir)); err != nil {
		return aside, err
	}
	return aside, durable.SyncDirectory(e.dir)
}
