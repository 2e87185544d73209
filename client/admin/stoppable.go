package admin

import (
	"context"
	"net/http"
	"time"

	"github.com/ringward/ringward/client/internal/rest"
	"github.com/ringward/ringward/ring/health"
)

// Stoppable says whether nodes can all stop now with every key still served. While
// they cannot, it waits for at most wait. A no is a verdict, and not an error.
//
// It reserves nothing: two callers that ask about different nodes may both get a yes.
func (c *Client) Stoppable(ctx context.Context, ring string, stop health.Stop, wait time.Duration) (health.Verdict, error) {
	request := heldRequest(http.MethodGet, rest.RingPath(ring, "stoppable"), wait)
	request.Query["node"] = stop.Nodes
	if stop.Zone != "" {
		request.Query.Set("zone", stop.Zone)
	}
	return rest.Get[health.Verdict](ctx, c.rest, request)
}
