package node

import (
	"context"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Worker is the work on one partition, such as consuming one shard of a queue.
type Worker interface {
	// Run works until ctx ends, which it does when the partition is no longer owned.
	// If it returns sooner, it is called again after a pause. If it keeps returning errors
	// before it has run for lease_ttl, the partition counts as one that cannot be acquired.
	Run(ctx context.Context) error
	// Close is called once Run and the partition's requests have returned. In a planned
	// move, the next owner starts only after it returns.
	Close() error
}

// longestWorkerPause is the most time between two calls of a Worker's Run.
const longestWorkerPause = 5 * time.Second

// WithWorkers returns a config that keeps one Worker running for each partition that the
// node owns. It sets Acquire, Release and CallPerPartition. An error from open is that
// partition's failure to be acquired. open's ctx is for that call alone.
//
// The ring must have partitions.
func WithWorkers[W Worker](config Config, open func(context.Context, Ownership) (W, error)) Config {
	w := &workers{
		open:    func(ctx context.Context, o Ownership) (Worker, error) { return open(ctx, o) },
		running: map[int]*runningWorker{},
	}
	config.Acquire = w.acquire
	config.Release = w.release
	config.CallPerPartition = true
	return config
}

type workers struct {
	open func(context.Context, Ownership) (Worker, error)

	mu      sync.Mutex
	running map[int]*runningWorker // by partition
}

type runningWorker struct {
	Worker
	stop context.CancelFunc
	done chan struct{}
}

// acquire runs no worker unless all could be opened, since it is not released after an error.
func (w *workers) acquire(ctx context.Context, owned []Ownership) error {
	if err := owned[0].node.client.Ring().CheckPartitioned(); err != nil {
		return err
	}
	var opened []Worker
	for _, o := range owned {
		worker, err := w.open(ctx, o)
		if err != nil {
			for i, unused := range opened {
				closeWorker(owned[i], unused)
			}
			return err
		}
		opened = append(opened, worker)
	}
	for i, o := range owned {
		owning, stop := o.Context(context.Background())
		running := &runningWorker{Worker: opened[i], stop: stop, done: make(chan struct{})}
		w.mu.Lock()
		w.running[o.Partition] = running
		w.mu.Unlock()
		go running.runUntilLost(owning, o)
	}
	return nil
}

func (w *workers) release(lost []Ownership) {
	// One call may have many partitions, and a slow Close must not hold up the others.
	var closing sync.WaitGroup
	for _, o := range lost {
		w.mu.Lock()
		running := w.running[o.Partition]
		delete(w.running, o.Partition)
		w.mu.Unlock()
		closing.Go(func() {
			running.stop()
			<-running.done
			closeWorker(o, running.Worker)
		})
	}
	closing.Wait()
}

func (r *runningWorker) runUntilLost(ctx context.Context, o Ownership) {
	defer close(r.done)
	pause := backoff.ExponentialBackOff{InitialInterval: 100 * time.Millisecond, MaxInterval: longestWorkerPause, Multiplier: 2, RandomizationFactor: 0.25}
	health := workerHealth{Ownership: o}
	defer health.forgetFailures()
	for ctx.Err() == nil {
		began := time.Now()
		err := health.watch(func() error { return r.Run(ctx) })
		if ctx.Err() != nil {
			return
		}
		if time.Since(began) > longestWorkerPause {
			pause.Reset()
		}
		health.noteReturn(err)
		o.node.log.Warn("a worker has stopped, and is run again", "partition", o.Partition, "error", err)
		sleep(ctx, pause.NextBackOff())
	}
}

func closeWorker(o Ownership, worker Worker) {
	if err := worker.Close(); err != nil {
		o.node.log.Warn("cannot close a worker", "partition", o.Partition, "error", err)
	}
}
