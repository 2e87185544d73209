// Package coordinator has the calls behind the API, and the leader's loop.
//
// Any coordinator serves a request: it takes a snapshot from ringstore, lets
// transition judge the request, and stores the outcome. See Submit. Only the
// leader moves rings on: it asks transition for each next step, and commits it.
// See driver.
//
// It keeps no state that a successor would miss, and knows no HTTP.
package coordinator

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringward/ringward/coordinator/backups"
	"github.com/ringward/ringward/coordinator/load"
	"github.com/ringward/ringward/coordinator/workqueue"
	"github.com/ringward/ringward/ringstore"
)

// MaxRings is the limit on the rings of one cluster.
const MaxRings = 10_000

// The defaults of Config.
const (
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
	// Backups says where and how often to take backups, if at all.
	Backups backups.Config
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

	limiter *workqueue.Limiter
	loads   *load.Ledger
	plans   load.Plans
	backups *backups.Keeper

	// mu also orders stop against the start of a task, so that none starts once Close waits.
	mu    sync.Mutex
	rings map[string]*perRing // by uid

	life  context.Context // ends at Close
	stop  context.CancelFunc
	tasks sync.WaitGroup
}

// Start returns a coordinator that serves calls, and that stands for leader.
func Start(store *ringstore.Store, config Config) *Coordinator {
	config.KeepEpochs = cmp.Or(config.KeepEpochs, KeepEpochs)
	config.MaxWatchers = cmp.Or(config.MaxWatchers, MaxWatchers)
	c := &Coordinator{
		store:   store,
		config:  config,
		log:     cmp.Or(config.Log, slog.New(slog.DiscardHandler)),
		limiter: workqueue.New(config.Queues),
		rings:   map[string]*perRing{},
	}
	c.life, c.stop = context.WithCancel(context.Background())
	c.startLoad()
	c.startBackups()
	c.tasks.Go(c.campaign)
	return c
}

// Close resigns and waits for the coordinator's goroutines. It leaves the store open.
func (c *Coordinator) Close() {
	c.mu.Lock()
	c.stop()
	c.mu.Unlock()
	c.tasks.Wait()
	if c.backups != nil {
		c.backups.Close()
	}
	c.limiter.Close()
}

// Ready says why the coordinator cannot serve, or is nil.
func (c *Coordinator) Ready() error { return c.store.Err() }

// Leading reports whether this coordinator drives the rings.
func (c *Coordinator) Leading() bool { return c.leading.Load() }
