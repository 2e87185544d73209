package admin

import (
	"context"
	"net/http"

	"github.com/ringward/ringward/client/internal/rest"
	"github.com/ringward/ringward/ring/traffic"
)

// Load returns a ring's load by node, and its hot partitions and keys.
func (c *Client) Load(ctx context.Context, ring string) (traffic.Load, error) {
	return rest.Get[traffic.Load](ctx, c.rest, ringGet(ring, nil, "load"))
}

// ReportLoad replaces a reporter's last report. client/load makes reports and sends them.
func (c *Client) ReportLoad(ctx context.Context, ring string, report traffic.LoadReport) (traffic.LoadReceipt, error) {
	return rest.Send[traffic.LoadReceipt](ctx, c.rest, rest.Request{Method: http.MethodPost, Path: rest.RingPath(ring, "load")}, report)
}
