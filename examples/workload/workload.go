// Package workload reads and writes a store without pause, and holds every answer
// against the writes that were acknowledged. It never retries: a request that
// fails is counted.
package workload

import (
	"bytes"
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
	store   Store
	config  Config
	run     string // starts every value, to tell it from an earlier workload's
	stop    context.CancelFunc
	workers sync.WaitGroup

	mu    sync.Mutex
	keys  map[string]*ledger
	stats Stats
}

// Start starts the traffic: half reads, and of the writes a tenth deletes. When
// ctx ends, so do the requests under way.
func Start(ctx context.Context, store Store, config Config) *Workload {
	if config.Key == nil {
		config.Key = Uniform(1000)
	}
	config.Timeout = cmp.Or(config.Timeout, 30*time.Second)
	w := &Workload{store: store, config: config, run: fmt.Sprintf("%08x ", rand.Uint32()), keys: map[string]*ledger{}}
	running, stop := context.WithCancel(ctx)
	w.stop = stop
	for worker := range cmp.Or(config.Workers, 4) {
		w.workers.Go(func() {
			for random := rand.New(rand.NewPCG(uint64(worker), 0)); running.Err() == nil; {
				w.request(ctx, random)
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
	var keys []string
	w.locked(func() { keys, w.stats.Lost = slices.Collect(maps.Keys(w.keys)), 0 })
	readers, ctx := errgroup.WithContext(ctx)
	readers.SetLimit(8)
	for _, key := range keys {
		readers.Go(func() error {
			if err := w.read(ctx, key, &w.stats.Lost); err != nil {
				return fmt.Errorf("the audit cannot read %q: %w", key, err)
			}
			return nil
		})
	}
	err := readers.Wait()
	stats := w.Stats()
	if stats.Lost+stats.Stale > 0 {
		err = fmt.Errorf("%d keys lost an acknowledged write, and %d reads were stale: %s", stats.Lost, stats.Stale, stats.Violation)
	} else if err == nil && stats.Writes == 0 {
		err = fmt.Errorf("no write was acknowledged, and %d requests failed: %s", stats.Failed, stats.Failure)
	}
	return stats, err
}

func (w *Workload) locked(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

func (w *Workload) request(ctx context.Context, random *rand.Rand) {
	bounded, cancel := context.WithTimeout(ctx, w.config.Timeout)
	defer cancel()
	var err error
	if key, dice := w.config.Key(random), random.IntN(20); dice < 10 {
		err = w.write(bounded, key, dice == 0)
	} else if err = w.read(bounded, key, &w.stats.Stale); err == nil {
		w.locked(func() { w.stats.Reads++ })
	}
	if err != nil && ctx.Err() == nil {
		w.locked(func() { w.stats.Failed, w.stats.Failure = w.stats.Failed+1, cmp.Or(w.stats.Failure, err.Error()) })
	}
}

func (w *Workload) write(ctx context.Context, key string, deletes bool) (err error) {
	var l *ledger
	var serial int
	var replaces []int
	w.locked(func() {
		if l = w.keys[key]; l == nil {
			l = newLedger()
			w.keys[key] = l
		}
		serial, replaces = l.begin(deletes)
	})
	if deletes {
		err = w.store.Delete(ctx, key)
	} else {
		err = w.store.Put(ctx, key, fmt.Appendf(nil, "%s%d %s", w.run, serial, key))
	}
	if err == nil {
		w.locked(func() {
			if w.stats.Writes++; l.acknowledged == 0 {
				w.stats.Keys++
			}
			l.acknowledge(serial, replaces)
		})
	}
	return err
}

// read adds one to violations if the answer is one that the store may not give.
func (w *Workload) read(ctx context.Context, key string, violations *int) error {
	var before ledger
	w.locked(func() {
		if l := w.keys[key]; l != nil {
			before = l.snapshot()
		}
	})
	value, found, err := w.store.Get(ctx, key)
	if err != nil || before.acknowledged == 0 {
		return err
	}
	rest, ours := bytes.CutPrefix(value, []byte(w.run))
	number, of, _ := bytes.Cut(rest, []byte(" "))
	serial, _ := strconv.Atoi(string(number))
	w.locked(func() {
		saw := fmt.Sprintf("the value %.80q", value)
		switch now := w.keys[key]; {
		case !found && now.mayLack(before), found && ours && string(of) == key && now.mayHold(before, serial):
			return
		case !found:
			saw = "nothing"
		}
		*violations++
		w.stats.Violation = cmp.Or(w.stats.Violation, fmt.Sprintf("key %q had %s after its write %d was acknowledged", key, saw, before.acknowledged))
	})
	return nil
}
