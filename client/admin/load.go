package admin

import (
	"context"
	"net/http"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/internal/rest"
)

// Load returns a ring's load by node, and its hot partitions and keys.
func (c *Client) Load(ctx context.Context, ring string) (wire.Load, error) {
	return rest.Get[wire.Load](ctx, c.rest, get(ring, nil, "load"))
}

// ReportLoad replaces a reporter's last report. client/load makes reports and sends them.
func (c *Client) ReportLoad(ctx context.Context, ring string, report wire.LoadReport) (wire.LoadReceipt, error) {
	return rest.Send[wire.LoadReceipt](ctx, c.rest, rest.Request{Method: http.MethodPost, Path: rest.RingPath(ring, "load")}, report)
}
