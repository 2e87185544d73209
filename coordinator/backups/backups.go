// Package backups has a coordinator back its store up by itself: on a schedule,
// and whenever a ring or a stored credential has changed. It never deletes a file
// that is not one of this store's automatic backups, nor the newest whole one.
//
// The directory is the only state. A file's name says all that is needed of it
// (file.go), so a restart forgets nothing, and coordinators that share a
// directory need no lock: each does what the files there leave to be done.
// schedule.go says when a backup is due, write.go takes it, and retention.go
// says which ones stay.
package backups

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/ringward/ringward/coordinator/workqueue"
	"github.com/ringward/ringward/internal/durable"
	"github.com/ringward/ringward/ringstore"
)

// The defaults of Config.
const (
	DefaultEvery = time.Hour
	DefaultDays  = 14
	DefaultSpace = 1 << 30
)

// Config needs only Dir.
type Config struct {
	// Dir is made if it is missing. If it is empty, no backups are taken.
	Dir string
	// Every is the longest time between two backups.
	Every time.Duration
	// Days is for how many days one backup each is kept.
	Days int
	// Space is how many bytes the backups may take together.
	Space int64
	// Tick is how often the rings are looked at: 1 s by default. The pauses
	// between backups are multiples of it, so tests can shorten them all.
	Tick time.Duration
}

// Source is the store that is backed up, and the queues in which that work waits.
type Source struct {
	Store   *ringstore.Store
	Limiter *workqueue.Limiter
	// TakeTurn is for ringstore.BackupOptions.
	TakeTurn func(ctx context.Context, ring string) (done func(), err error)
}

// Keeper takes the backups of one coordinator. It is safe for concurrent use.
type Keeper struct {
	config Config
	source Source
	log    *slog.Logger

	// These belong to run.
	dir                directory
	schedule           schedule
	listedAt, loggedAt time.Time

	mu sync.Mutex
	// shown is the schedule as of the last tick, and failure why the last attempt failed.
	shown   schedule
	failure error
	bytes   int64

	// usingStore is held while etcd is called, and never while the disk is.
	usingStore sync.Mutex
	stop       context.CancelFunc
	stopped    chan struct{}
}

// Start takes backups in the background, until Close.
func Start(source Source, config Config, log *slog.Logger) *Keeper {
	k := newKeeper(source, config, log)
	ctx, stop := context.WithCancel(context.Background())
	k.stop = stop
	go k.run(ctx)
	return k
}

func newKeeper(source Source, config Config, log *slog.Logger) *Keeper {
	config.Every = cmp.Or(config.Every, DefaultEvery)
	config.Days = cmp.Or(config.Days, DefaultDays)
	config.Space = cmp.Or(config.Space, DefaultSpace)
	config.Tick = cmp.Or(config.Tick, time.Second)
	k := &Keeper{
		config:   config,
		source:   source,
		log:      log,
		dir:      directory{path: config.Dir, freeSpace: durable.FreeSpace},
		schedule: schedule{every: config.Every, tick: config.Tick},
		stopped:  make(chan struct{}),
	}
	k.schedule.noteRings(stateOf(source.Store), time.Now())
	k.shown = k.schedule
	return k
}

// Close returns once the store is no longer used. It waits only briefly for the
// disk, since a call to a network file system can hang for ever.
func (k *Keeper) Close() {
	k.stop()
	k.usingStore.Lock()
	defer k.usingStore.Unlock()
	select {
	case <-k.stopped:
	case <-time.After(2 * time.Second):
	}
}

// useStore runs call unless the keeper is closing, and holds Close off meanwhile.
func (k *Keeper) useStore(ctx context.Context, call func() error) error {
	if !k.usingStore.TryLock() { // the only other holder is Close
		return context.Canceled
	}
	defer k.usingStore.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	return call()
}

func (k *Keeper) run(ctx context.Context) {
	defer close(k.stopped)
	ticker := time.NewTicker(k.config.Tick)
	defer ticker.Stop()
	for {
		k.step(ctx)
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// step notes what the rings are now, and does whatever that leaves to be done.
func (k *Keeper) step(ctx context.Context) {
	// The directory is also listed while no backup is due, to notice files that
	// have been deleted and a disk that is filling up.
	const ticksBetweenListings = 30

	began := time.Now()
	k.schedule.noteRings(stateOf(k.source.Store), began)
	k.publish()
	hasWork := k.schedule.isDue(began) || began.Sub(k.listedAt) > ticksBetweenListings*k.config.Tick
	inOutage := k.source.Store.Err() != nil // which the store reports itself
	if !hasWork || inOutage || k.schedule.isPausing(began) {
		return
	}
	err := k.bringUpToDate(ctx)
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		k.schedule.pauseAfter(began, time.Now())
		k.logFailure(err)
	}
	k.mu.Lock()
	k.failure = err
	k.mu.Unlock()
	k.publish()
}

// logFailure repeats itself only now and then while every attempt fails.
func (k *Keeper) logFailure(err error) {
	if k.failure == nil || time.Since(k.loggedAt) > 10*time.Minute {
		k.loggedAt = time.Now()
		k.log.Error("automatic backup failed", "dir", k.config.Dir, "error", err)
	}
}

// bringUpToDate takes a backup, unless the directory shows that none is due after all.
func (k *Keeper) bringUpToDate(ctx context.Context) error {
	if k.dir.series == "" {
		err := k.useStore(ctx, func() (err error) {
			k.dir.series, err = k.source.Store.BackupSeries(ctx)
			return err
		})
		if errors.Is(err, ringstore.ErrStale) {
			return nil // another coordinator is naming the series, and the next tick reads that
		}
		if err != nil {
			return err
		}
	}
	// An old backup that cannot be deleted must not keep a new one from being taken.
	files, tidyErr := k.tidy()
	began := time.Now()
	if files == nil || !k.schedule.isDue(began) {
		return tidyErr
	}
	if err := k.take(ctx, nextNumber(files)); err != nil {
		return errors.Join(tidyErr, err)
	}
	k.schedule.pauseAfter(began, time.Now())
	_, err := k.tidy()
	return err
}

// tidy lists the backups, and deletes those that are no longer kept. The list
// that it returns is of before that, and is nil only if it could not be made.
func (k *Keeper) tidy() ([]file, error) {
	files, err := k.dir.list()
	if err != nil {
		return nil, err
	}
	k.listedAt = time.Now()
	k.schedule.noteFiles(files, k.listedAt)

	space := spaceFor(k.config.Space, totalSize(files), k.dir.free())
	outdated, crowdedOut := retention{days: k.config.Days, space: space}.choose(files)
	if len(crowdedOut) > 0 {
		k.log.Warn("deleting older backups for lack of space", "dir", k.config.Dir, "files", len(crowdedOut), "space", space)
	}
	k.mu.Lock()
	k.bytes = totalSize(files) - totalSize(outdated) - totalSize(crowdedOut)
	k.mu.Unlock()
	return files, errors.Join(k.dir.remove(outdated), k.dir.remove(crowdedOut))
}

func (k *Keeper) publish() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.shown = k.schedule
}
