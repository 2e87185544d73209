package main

import (
	"context"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// checksInARow is how often in a row a check must disagree with the ring before
// a backend is marked up or down.
const checksInARow = 2

// checker checks the backends and marks them up or down, which every proxy then sees.
type checker struct {
	client    *client.Client
	admin     *admin.Client
	transport http.RoundTripper
	path      string
	interval  time.Duration
	timeout   time.Duration

	// disagreements counts, by node, the checks in a row that disagreed with the ring.
	disagreements map[string]int
}

// run checks until ctx ends.
func (c *checker) run(ctx context.Context) {
	ticks := time.Tick(c.interval)
	for {
		select {
		case <-ticks:
			c.round(ctx)
		case <-ctx.Done():
			return
		}
	}
}

// round checks every backend once, and updates those that the ring has wrong.
func (c *checker) round(ctx context.Context) {
	r := c.client.Ring()
	nodes := r.Nodes()
	healthy := c.checkAll(ctx, nodes)

	before := c.disagreements
	c.disagreements = map[string]int{}
	if !slices.Contains(healthy, true) {
		// It is more likely that this machine is cut off, and it must not take the fleet down.
		return
	}

	batch := change.Batch{Reason: "health check"}
	for i, n := range nodes {
		if healthy[i] == n.Up {
			continue
		}
		c.disagreements[n.ID] = before[n.ID] + 1
		if c.disagreements[n.ID] >= checksInARow {
			batch.Update = append(batch.Update, change.Member{ID: n.ID, Fields: change.Fields{Up: &healthy[i]}})
		}
	}
	if batch.Empty() {
		return
	}
	_, err := c.admin.Submit(ctx, r.Name(), batch, 0)
	if err != nil && ctx.Err() == nil {
		slog.Warn("cannot set up; trying again after the next check", "error", err)
	}
}

// checkAll checks the nodes at the same time, and returns the results in their order.
func (c *checker) checkAll(ctx context.Context, nodes []ring.Node) []bool {
	healthy := make([]bool, len(nodes))
	var checks sync.WaitGroup
	for i, n := range nodes {
		checks.Go(func() { healthy[i] = c.isHealthy(ctx, n.Addr) })
	}
	checks.Wait()
	return healthy
}

func (c *checker) isHealthy(ctx context.Context, addr string) bool {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+addr+c.path, nil)
	if err != nil {
		return false
	}
	reply, err := c.transport.RoundTrip(req)
	if err != nil {
		return false
	}
	defer reply.Body.Close()
	return reply.StatusCode >= 200 && reply.StatusCode < 300
}
