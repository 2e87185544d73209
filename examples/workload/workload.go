// Package workload reads and writes a store without pause, and checks every answer
// against the writes that were acknowledged. It never retries: a request that
// fails is counted.
package workload

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// Store is what a workload drives, such as a *kv.Client.
type Store interface {
	Get(ctx context.Context, key string) (value []byte, found bool, err error)
	Put(ctx context.Context, key string, value []byte) error
	Delete(ctx context.Context, key string) error
}

// Config is usable as it is.
type Config struct {
	// Key chooses each request's key, and is called concurrently. The default is
	// Uniform(1000). Nothing else may write those keys.
	Key func(*rand.Rand) string
	// Workers is how many requests run at once: 4 by default.
	Workers int
	// Pause is how long each worker rests between requests.
	Pause time.Duration
	// Timeout is when a request counts as failed: 30 s by default.
	Timeout time.Duration
}

// Uniform chooses evenly among key-0, key-1 and so on.
func Uniform(keys int) func(*rand.Rand) string {
	return func(r *rand.Rand) string { return "key-" + strconv.Itoa(r.IntN(keys)) }
}

// Stats are a workload's counts so far.
type Stats struct {
	// Reads were answered, and Writes, which include deletes, were acknowledged.
	Reads, Writes int
	// Keys have had a write acknowledged.
	Keys int
	// Failed requests ended in an error. Stale reads missed an acknowledged write.
	Failed, Stale int
	// Lost keys missed an acknowledged write in the last audit.
	Lost int
	// Failure and Violation describe the first failed request, and the first stale
	// read or lost key.
	Failure, Violation string
}

// Workload is running traffic. It is safe for concurrent use.
type Workload struct {
	store  Store
	config Config
	// prefix starts every value, to tell it from those of an earlier workload.
	prefix  string
	stop    context.CancelFunc
	workers sync.WaitGroup

	mu      sync.Mutex
	ledgers map[string]*ledger // by key
	stats   Stats
}

// Start starts the traffic. Half of the requests are reads, and a tenth of the
// writes are deletes. When ctx ends, so do the requests under way.
func Start(ctx context.Context, store Store, config Config) *Workload {
	if config.Key == nil {
		config.Key = Uniform(1000)
	}
	config.Workers = cmp.Or(config.Workers, 4)
	config.Timeout = cmp.Or(config.Timeout, 30*time.Second)

	running, stop := context.WithCancel(ctx)
	w := &Workload{
		store:   store,
		config:  config,
		prefix:  fmt.Sprintf("%08x ", rand.Uint32()),
		stop:    stop,
		ledgers: map[string]*ledger{},
	}
	for worker := range config.Workers {
		random := rand.New(rand.NewPCG(uint64(worker), 0))
		w.workers.Go(func() {
			for running.Err() == nil {
				w.request(ctx, random) // not under running, so that Stop lets it finish
				select {
				case <-time.After(config.Pause):
				case <-running.Done():
				}
			}
		})
	}
	return w
}

// Stop lets the requests under way finish, and starts no more.
func (w *Workload) Stop() {
	w.stop()
	w.workers.Wait()
}

// Stats returns the counts so far.
func (w *Workload) Stats() Stats {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.stats
}

// Audit stops the traffic and reads back every key that was written. It fails if
// a key cannot be read, if one has lost a write, if any read was stale, or if no
// write was ever acknowledged. Failed requests are the caller's to judge.
func (w *Workload) Audit(ctx context.Context) (Stats, error) {
	w.Stop()
	w.mu.Lock()
	keys := slices.Collect(maps.Keys(w.ledgers))
	w.stats.Lost = 0
	w.mu.Unlock()

	readers, ctx := errgroup.WithContext(ctx)
	readers.SetLimit(8)
	for _, key := range keys {
		readers.Go(func() error { return w.auditKey(ctx, key) })
	}
	err := readers.Wait()

	stats := w.Stats()
	switch {
	case stats.Lost > 0 || stats.Stale > 0:
		return stats, fmt.Errorf("%d keys lost an acknowledged write, and %d reads were stale: %s", stats.Lost, stats.Stale, stats.Violation)
	case err != nil:
		return stats, err
	case stats.Writes == 0:
		return stats, fmt.Errorf("no write was acknowledged, and %d requests failed: %s", stats.Failed, stats.Failure)
	}
	return stats, nil
}

func (w *Workload) auditKey(ctx context.Context, key string) error {
	violation, err := w.checkedGet(ctx, key)
	if err != nil {
		return fmt.Errorf("the audit cannot read %q: %w", key, err)
	}
	if violation != "" {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.stats.Lost++
		w.stats.Violation = cmp.Or(w.stats.Violation, violation)
	}
	return nil
}
