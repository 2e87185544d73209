package backups

import (
	"context"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ringward/ringward/coordinator/workqueue"
	"github.com/ringward/ringward/internal/durable"
	"github.com/ringward/ringward/ringstore"
)

// maxDuration bounds how long a disk that hangs keeps etcd from being compacted.
const maxDuration = 15 * time.Minute

// largeRecord is the bytes of a ring's record above which building the ring is large work.
const largeRecord = 1 << 20

// take writes a backup, reads it back, and only then gives it its name.
func (k *Keeper) take(ctx context.Context, number uint64) error {
	ctx, cancel := context.WithTimeout(ctx, maxDuration)
	defer cancel()
	f := file{taken: time.Now(), series: k.dir.series, number: number, digest: k.schedule.rings.digest}
	staged, err := durable.Stage(filepath.Join(k.dir.path, k.dir.stagingPrefix()), 0o600)
	if err != nil {
		return err
	}
	defer staged.Discard()
	omitted, err := k.write(ctx, reserveKeeper{Writer: staged, dir: k.dir})
	if err != nil {
		return err
	}
	if err := k.verify(ctx, staged); err != nil {
		return fmt.Errorf("the backup does not read back as it was written: %w", err)
	}
	f.partial = omitted > 0
	path := k.dir.pathOf(f)
	if err := staged.Commit(path); err != nil {
		return err
	}
	if f.partial {
		k.log.Error("automatic backup is partial, since a ring or its history is damaged", "file", path, "omitted", omitted)
	} else {
		k.log.Info("automatic backup taken", "file", path)
	}
	return nil
}

// write reads the store on a goroutine of its own, which ends with ctx even if the disk hangs.
func (k *Keeper) write(ctx context.Context, to io.Writer) (omitted int, err error) {
	options := ringstore.BackupOptions{
		AllowPartial: true,
		TakeTurn:     func(ring string) (func(), error) { return k.source.TakeTurn(ctx, ring) },
	}
	reader, writer := io.Pipe()
	defer context.AfterFunc(ctx, func() { _ = writer.CloseWithError(ctx.Err()) })()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = writer.CloseWithError(k.useStore(ctx, func() (err error) {
			omitted, err = k.source.Store.WriteBackup(ctx, writer, options)
			return err
		}))
	}()
	_, err = io.Copy(to, reader)
	_ = reader.Close()
	<-ended
	return omitted, err
}

func (k *Keeper) verify(ctx context.Context, staged io.ReaderAt) error {
	return ringstore.VerifyBackup(io.NewSectionReader(staged, 0, math.MaxInt64), func(bytes int) (func(), error) {
		turn, err := k.source.Limiter.Enter(ctx, workqueue.Job{Large: bytes > largeRecord, NeverRefused: true})
		if err != nil {
			return nil, err
		}
		return turn.Release, nil
	})
}

// reserveKeeper fails a write that would eat into diskReserve.
type reserveKeeper struct {
	io.Writer
	dir directory
}

func (r reserveKeeper) Write(data []byte) (int, error) {
	if free := r.dir.free(); free < diskReserve+uint64(len(data)) {
		return 0, fmt.Errorf("a backup would leave less than %s of space on the disk of %s: free some, or choose another --backup-dir", humanize.IBytes(diskReserve), r.dir.path)
	}
	return r.Writer.Write(data)
}
