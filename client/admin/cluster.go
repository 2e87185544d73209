package admin

import (
	"context"
	"net/http"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/internal/rest"
)

const clusterPath = "/v1/cluster"

// Cluster describes the coordinators, as the one that answers sees them.
func (c *Client) Cluster(ctx context.Context) (wire.Cluster, error) {
	return rest.Get[wire.Cluster](ctx, c.rest, rest.Request{Method: http.MethodGet, Path: clusterPath})
}
