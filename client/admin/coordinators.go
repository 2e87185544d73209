package admin

import (
	"context"
	"net/http"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/internal/rest"
)

// Coordinators lists those that are running. One that has died stays listed for about 5 s.
func (c *Client) Coordinators(ctx context.Context) ([]wire.Coordinator, error) {
	list, err := rest.Get[wire.Coordinators](ctx, c.rest, rest.Request{Method: http.MethodGet, Path: wire.CoordinatorsPath})
	return list.Coordinators, err
}
