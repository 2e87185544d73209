package admin

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/internal/rest"
	"github.com/ringward/ringward/ring/change"
)

// StartRepair has the replicas of a shared ring compared, and merged where they differ.
// Given nodes, it covers only the ranges that one of them owns.
func (c *Client) StartRepair(ctx context.Context, ring string, of ...string) (change.Repair, error) {
	request := rest.Request{Method: http.MethodPost, Path: rest.RingPath(ring, "repair")}
	return rest.Send[change.Repair](ctx, c.rest, request, wire.RepairRequest{Of: of})
}

// LastRepair returns a ring's latest repair, after waiting for its end for at most wait.
func (c *Client) LastRepair(ctx context.Context, ring string, wait time.Duration) (change.Repair, error) {
	return rest.Get[change.Repair](ctx, c.rest, heldRequest(http.MethodGet, rest.RingPath(ring, "repair"), wait))
}

// AbortRepair stops a ring's repair, if one is running.
func (c *Client) AbortRepair(ctx context.Context, ring string) (change.Repair, error) {
	return rest.Get[change.Repair](ctx, c.rest, rest.Request{Method: http.MethodPost, Path: rest.RingPath(ring, "repair", "abort")})
}

// AwaitRepair returns a repair once it has ended, riding out coordinator outages. It
// calls progress, unless that is nil, about once a second. It fails unless the repair is done.
func (c *Client) AwaitRepair(ctx context.Context, ring string, repair change.Repair, progress func(change.Repair)) (change.Repair, error) {
	for repair.State == change.RepairRunning {
		if progress != nil {
			progress(repair)
		}
		latest, err := untilAnswered(ctx, func() (change.Repair, error) { return c.LastRepair(ctx, ring, time.Second) })
		if err != nil {
			return repair, err
		}
		if latest.ID != repair.ID {
			return repair, fmt.Errorf("repair %d has ended, and repair %d has replaced the record of how: follow that one", repair.ID, latest.ID)
		}
		repair = latest
	}
	return repair, whyNotDone(repair)
}

func whyNotDone(repair change.Repair) error {
	switch repair.State {
	case change.RepairDone:
		return nil
	case change.RepairIncomplete:
		for _, node := range repair.Nodes {
			if node.Problem != "" {
				return fmt.Errorf("repair %d is incomplete: node %s %s", repair.ID, node.ID, node.Problem)
			}
		}
	}
	return fmt.Errorf("repair %d is %s", repair.ID, repair.State)
}

// Repair is StartRepair and AwaitRepair.
func (c *Client) Repair(ctx context.Context, ring string, of ...string) (change.Repair, error) {
	repair, err := c.StartRepair(ctx, ring, of...)
	if err != nil {
		return repair, err
	}
	return c.AwaitRepair(ctx, ring, repair, nil)
}
