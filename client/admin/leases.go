package admin

import (
	"context"
	"net/http"
	"time"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/internal/rest"
	"github.com/ringward/ringward/ring/lease"
)

// Grant gets a node a lease. While an earlier lease of that node lasts, it
// waits for at most wait and is then refused with 423.
func (c *Client) Grant(ctx context.Context, ring, node string, claim lease.Claim, wait time.Duration) (wire.Lease, error) {
	return rest.Send[wire.Lease](ctx, c.rest, heldRequest(http.MethodPost, rest.RingPath(ring, "nodes", node, "lease"), wait), claim)
}

// Renewal keeps a lease and reports under it.
type Renewal struct {
	Lease  string
	Report lease.Report
	// Seen is the tag of the duties that the node has.
	Seen string
	// Wait holds the reply until there are other duties, for at most this long
	// and a third of the lease's TTL.
	Wait time.Duration
	// Hedge, if set, guards against a coordinator that hangs. Once its answer is
	// overdue by this much, the next coordinator is asked as well, and the first
	// answer counts. Only the first coordinator holds its reply.
	Hedge time.Duration
	// Brief leaves Serve, Clear and Copy out of the reply, for a node that works
	// them out from the ring.
	Brief bool
}

// Renew renews a lease. One that has ended is refused with 410.
func (c *Client) Renew(ctx context.Context, ring, node string, renewal Renewal) (wire.Lease, error) {
	r := heldRequest(http.MethodPut, rest.RingPath(ring, "nodes", node, "lease", renewal.Lease), renewal.Wait)
	if renewal.Seen != "" {
		r.Query.Set("seen", renewal.Seen)
	}
	if renewal.Brief {
		r.Query.Set("brief", "true")
	}
	if renewal.Hedge > 0 {
		return rest.SendHedged[wire.Lease](ctx, c.rest, r, renewal.Report, renewal.Hedge)
	}
	return rest.Send[wire.Lease](ctx, c.rest, r, renewal.Report)
}

// Release ends a lease. The node must have stopped serving.
func (c *Client) Release(ctx context.Context, ring, node, lease string) error {
	return c.delete(ctx, rest.RingPath(ring, "nodes", node, "lease", lease), nil)
}
