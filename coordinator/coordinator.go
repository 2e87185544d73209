// Package coordinator serves requests from ringstore's mirror and, while it is
// the leader, drives every ring: it asks transition for the next step and
// commits it. It keeps no state that a successor would miss, and knows no HTTP.
package coordinator

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringward/ringward/coordinator/load"
	"github.com/ringward/ringward/coordinator/workqueue"
	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ringstore"
)

// Limits on one cluster, and defaults.
const (
	MaxRings    = 10_000
	KeepEpochs  = 10_000
	MaxWatchers = 50_000
)

// Config has a usable zero value.
type Config struct {
	// KeepEpochs is how many of a ring's newest epochs, and ended changes, stay readable.
	KeepEpochs int
	// MaxWatchers is how many watch streams this coordinator serves at once.
	MaxWatchers int
	// LoadPeriod is how often load is reported and looked at.
	LoadPeriod time.Duration
	// Queues says how long costly requests wait, and may keep others waiting.
	Queues workqueue.Config
	// Committed, unless nil, is told of each step that the leader has tried to store.
	Committed func(took time.Duration, err error)
	Log       *slog.Logger
}

// Coordinator is safe for concurrent use.
type Coordinator struct {
	store  *ringstore.Store
	config Config
	log    *slog.Logger

	leading  atomic.Bool
	watchers atomic.Int64

	gate  *workqueue.Limiter
	loads *load.Ledger
	plans load.Plans

	mu    sync.Mutex
	desks map[string]*desk

	life  context.Context
	stop  context.CancelFunc
	tasks sync.WaitGroup
}

// Start begins to stand for leader.
func Start(store *ringstore.Store, config Config) *Coordinator {
	config.KeepEpochs, config.MaxWatchers = cmp.Or(config.KeepEpochs, KeepEpochs), cmp.Or(config.MaxWatchers, MaxWatchers)
	c := &Coordinator{store: store, config: config, log: cmp.Or(config.Log, slog.New(slog.DiscardHandler)), desks: map[string]*desk{}}
	c.gate = workqueue.New(config.Queues)
	c.life, c.stop = context.WithCancel(context.Background())
	c.startLoad()
	c.tasks.Go(c.campaign)
	return c
}

// Close resigns and waits for the coordinator's goroutines. It leaves the store open.
func (c *Coordinator) Close() {
	c.mu.Lock()
	c.stop()
	c.mu.Unlock()
	c.tasks.Wait()
	c.gate.Close()
}

// Ready says why the coordinator cannot serve, or is nil.
func (c *Coordinator) Ready() error { return c.store.Err() }

// Leading reports whether this coordinator drives the rings.
func (c *Coordinator) Leading() bool { return c.leading.Load() }

// snapshot returns a ring no older than anything that has been answered.
func (c *Coordinator) snapshot(ctx context.Context, name string) (*ringstore.Snapshot, error) {
	if err := c.store.Sync(ctx); err != nil {
		return nil, err
	}
	return c.mirrored(name)
}

// mirrored returns a ring as the mirror has it.
func (c *Coordinator) mirrored(name string) (*ringstore.Snapshot, error) {
	snap, damage := c.store.Lookup(name)
	if damage != nil {
		return nil, damage
	}
	if snap == nil {
		return nil, noRing(name)
	}
	return snap, nil
}

func noRing(name string) error {
	return refusal.NotFound.Errorf("there is no ring %.80q: check the name, or create it", name)
}

// write runs a write on a current snapshot until it is not overtaken.
func (c *Coordinator) write(ctx context.Context, name string, attempt func(*ringstore.Snapshot) error) error {
	for {
		snap, err := c.snapshot(ctx, name)
		if err == nil {
			err = attempt(snap)
		}
		if !errors.Is(err, ringstore.ErrStale) {
			return err
		}
	}
}

// await returns the first snapshot, from this one on, for which done holds, or
// the last that it saw within wait.
func (c *Coordinator) await(ctx context.Context, snap *ringstore.Snapshot, wait time.Duration, done func(*ringstore.Snapshot) bool) (*ringstore.Snapshot, error) {
	timeout := time.NewTimer(wait)
	defer timeout.Stop()
	for name := snap.Ring.Name(); wait > 0 && !done(snap); {
		select {
		case <-snap.Superseded():
		case <-timeout.C:
			return snap, nil
		case <-ctx.Done():
			return snap, nil
		}
		next, damage := c.store.Lookup(name)
		if damage != nil {
			return nil, damage
		}
		if next == nil || next.Ring.UID() != snap.Ring.UID() {
			return nil, refusal.NotFound.Errorf("ring %s was deleted", name)
		}
		snap = next
	}
	return snap, nil
}
