package call

import (
	"context"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/guard"
)

// Partition is Owner for a partition's number. The ticket's key is the ring's
// PartitionKey, and the handler finds the number in its request's Ownership. If the
// ring has no such partition, the error wraps ring.ErrNoSuchPartition.
func Partition(ctx context.Context, c *client.Client, partition int, op guard.Op, send func(context.Context, guard.Ticket) error) error {
	key, err := c.Ring().PartitionKey(partition)
	if err != nil {
		return err
	}
	return Owner(ctx, c, key, op, send)
}
