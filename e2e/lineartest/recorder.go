// Package lineartest sends requests to the examples on an exclusive ring, records
// what the callers saw, and checks that it is linearizable. It is for tests, and
// causes no fault itself.
package lineartest

import (
	"context"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/require"
)

const (
	// timeout is how long a caller waits for an answer.
	timeout = 6 * time.Second
	// never is when a request returned that got no answer.
	never = math.MaxInt64
)

// recorder keeps what callers saw, by key. Each key is checked on its own.
type recorder struct {
	t       *testing.T
	began   time.Time
	running context.Context
	end     context.CancelFunc
	callers sync.WaitGroup

	mu    sync.Mutex
	byKey map[string][]porcupine.Operation
}

func newRecorder(t *testing.T) *recorder {
	h := &recorder{t: t, began: time.Now(), byKey: map[string][]porcupine.Operation{}}
	h.running, h.end = context.WithCancel(t.Context())
	t.Cleanup(h.stop)
	return h
}

func (h *recorder) now() int64 { return int64(time.Since(h.began)) }

func (h *recorder) add(key string, op porcupine.Operation) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.byKey[key] = append(h.byKey[key], op)
}

// every starts a request at each tick, whether or not the last has ended, so that
// a node that is paused wakes to requests of every age. It skips ticks while a third
// of a timeout's worth are unanswered. One paused node of four holds fewer, so the
// whole fleet is then slow, and more requests would keep it from recovering.
func (h *recorder) every(tick time.Duration, request func(ctx context.Context, key string)) {
	h.callers.Go(func() {
		ticks := time.Tick(tick)
		unanswered := make(chan struct{}, timeout/3/tick)
		for {
			select {
			case <-h.running.Done():
				return
			case <-ticks:
			}
			select {
			case unanswered <- struct{}{}:
			default:
				continue
			}
			h.callers.Go(func() {
				defer func() { <-unanswered }()
				ctx, cancel := context.WithTimeout(h.running, timeout)
				defer cancel()
				request(ctx, "hot-"+strconv.Itoa(rand.N(24)))
			})
		}
	})
}

func (h *recorder) stop() {
	h.end()
	h.callers.Wait()
}

// check requires that each key's operations are linearizable, once prepare has
// dealt with the requests that got no answer. To show that the model can fail, it
// then has spoil falsify one answer, and requires that they no longer are. spoil
// returns false if there are too few operations for that.
func (h *recorder) check(model porcupine.Model, prepare func([]porcupine.Operation) []porcupine.Operation, spoil func([]porcupine.Operation) bool) {
	t := h.t
	h.stop()
	total, spoiled := 0, 0
	for _, key := range slices.Sorted(maps.Keys(h.byKey)) {
		ops := prepare(h.byKey[key])
		require.Equal(t, porcupine.Ok, porcupine.CheckOperationsTimeout(model, ops, 5*time.Minute), "key %s: %v", key, ops)
		total += len(ops)
		if spoil(ops) {
			spoiled++
			require.Equal(t, porcupine.Illegal, porcupine.CheckOperationsTimeout(model, ops, 5*time.Minute), "key %s passes when spoiled", key)
		}
	}
	require.Positive(t, spoiled, "the histories are too short to show anything")
	t.Logf("%d operations on %d keys are linearizable", total, len(h.byKey))
}
