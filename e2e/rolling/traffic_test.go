//go:build unix

package rolling_test

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/call"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/records"
	"github.com/ringward/ringward/e2e/lineartest"
	"github.com/ringward/ringward/examples/workload"
	"github.com/ringward/ringward/ringtest"
)

const (
	callers = 8
	// callerPause leaves the nodes some of the processor.
	callerPause = 10 * time.Millisecond
)

// traffic is requests that are running. None is ever tried again by the test.
type traffic interface {
	answered() int
	// check stops it, requires that no request failed and nothing was lost, and says what it did.
	check() string
}

// audited is traffic on a store.
type audited struct {
	t *testing.T
	*workload.Workload
}

func storeTraffic(t *testing.T, c *client.Client) traffic {
	store, err := records.NewClient(c, records.ClientConfig{})
	require.NoError(t, err)
	t.Cleanup(func() { _ = store.Close() })
	// With many keys, few are written again, so a loss stays to be found.
	w := workload.Start(t.Context(), store, workload.Config{Key: workload.Uniform(20000), Workers: callers, Pause: callerPause})
	t.Cleanup(w.Stop)
	return audited{t, w}
}

func (a audited) answered() int {
	stats := a.Stats()
	return stats.Reads + stats.Writes
}

func (a audited) check() string {
	stats, err := a.Audit(ringtest.Context(a.t))
	require.NoError(a.t, err)
	require.Zero(a.t, stats.Failed, "of %d requests; the first: %s", a.answered(), stats.Failure)
	return fmt.Sprintf("%d reads and %d writes, none failed; all %d keys are kept", stats.Reads, stats.Writes, stats.Keys)
}

// counted is traffic on the counter example. Each caller has keys of its own, so each
// number must be the next after the last, or the first under a higher fence.
type counted struct {
	stop    func()
	answers atomic.Int64
}

func counterTraffic(t *testing.T, c *client.Client) traffic {
	connections := lineartest.KeepAlive(t)
	next := func(key string) (n lineartest.Number, err error) {
		err = call.Owner(t.Context(), c, key, guard.Write, func(ctx context.Context, ticket guard.Ticket) (err error) {
			n, err = lineartest.Count(ctx, connections, ticket)
			return err
		})
		return n, err
	}
	var running sync.WaitGroup
	var stopped atomic.Bool
	tr := &counted{stop: func() {
		stopped.Store(true)
		running.Wait()
	}}
	t.Cleanup(tr.stop)
	for caller := range callers {
		running.Go(func() {
			last := map[string]lineartest.Number{}
			for i := 0; !stopped.Load(); i++ {
				key := strconv.Itoa(caller + i%50*callers)
				was := last[key]
				is, err := next(key)
				if !assert.NoError(t, err) || !assert.True(t, follows(was, is), "key %s: %+v, then %+v", key, was, is) {
					return
				}
				last[key] = is
				tr.answers.Add(1)
				time.Sleep(callerPause)
			}
		})
	}
	return tr
}

func follows(was, is lineartest.Number) bool {
	if is.Fence == was.Fence {
		return is.Node == was.Node && is.Count == was.Count+1
	}
	return is.Fence.Compare(was.Fence) > 0 && is.Count == 1
}

func (c *counted) answered() int { return int(c.answers.Load()) }

func (c *counted) check() string {
	c.stop()
	return fmt.Sprintf("%d writes", c.answered())
}
