package admin

import (
	"context"
	"strconv"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/internal/rest"
)

// Partitions lists the partitions of one member, or of each if node is empty.
func (c *Client) Partitions(ctx context.Context, ring, node string, when When) (wire.Partitions, error) {
	query := when.query()
	if node != "" {
		query.Set("node", node)
	}
	return rest.Get[wire.Partitions](ctx, c.rest, ringGet(ring, query, "partitions"))
}

// Partition returns a partition's route, and the key that stands for it.
func (c *Client) Partition(ctx context.Context, ring string, partition int, when When) (wire.Partition, error) {
	return rest.Get[wire.Partition](ctx, c.rest, ringGet(ring, when.query(), "partitions", strconv.Itoa(partition)))
}
