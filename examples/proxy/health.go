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
	"github.com/ringward/ringward/ring/change"
)

// convincing is how many checks in a row must contradict the ring to change it.
const convincing = 2

// checker checks the backends and sets their up, which every proxy then sees.
type checker struct {
	client         *client.Client
	admin          *admin.Client
	transport      http.RoundTripper
	path           string
	every, timeout time.Duration
}

// run checks until ctx ends.
func (c *checker) run(ctx context.Context) {
	var streaks map[string]int
	for tick := time.Tick(c.every); ; {
		select {
		case <-tick:
			streaks = c.round(ctx, streaks)
		case <-ctx.Done():
			return
		}
	}
}

// round returns how many checks in a row have contradicted the ring, by node.
func (c *checker) round(ctx context.Context, before map[string]int) map[string]int {
	r := c.client.Ring()
	nodes, streaks := r.Nodes(), map[string]int{}
	healthy := make([]bool, len(nodes))
	var checks sync.WaitGroup
	for i, n := range nodes {
		checks.Go(func() { healthy[i] = c.answers(ctx, n.Addr) })
	}
	if checks.Wait(); !slices.Contains(healthy, true) {
		return nil // more likely this machine is cut off, and must not take the fleet down
	}
	batch := change.Batch{Reason: "health check"}
	for i, n := range nodes {
		if healthy[i] == n.Up {
			continue
		}
		if streaks[n.ID] = before[n.ID] + 1; streaks[n.ID] >= convincing {
			batch.Update = append(batch.Update, change.Member{ID: n.ID, Fields: change.Fields{Up: &healthy[i]}})
		}
	}
	if !batch.Empty() {
		if _, err := c.admin.Submit(ctx, r.Name(), batch, 0); err != nil && ctx.Err() == nil {
			slog.Warn("cannot set up; trying again after the next check", "error", err)
		}
	}
	return streaks
}

func (c *checker) answers(ctx context.Context, addr string) bool {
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
	return reply.StatusCode/100 == 2
}
