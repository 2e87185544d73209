package admin

import (
	"context"

	"github.com/ringward/ringward/ring/change"
)

// Pause returns once a ring starts no new wave, except for repairs. A wave that
// is running goes on to its end.
func (c *Client) Pause(ctx context.Context, ring string) (change.Status, error) {
	return c.Run(ctx, ring, change.Pausing(true))
}

// Unpause lets a paused ring start waves again.
func (c *Client) Unpause(ctx context.Context, ring string) (change.Status, error) {
	return c.Run(ctx, ring, change.Pausing(false))
}
