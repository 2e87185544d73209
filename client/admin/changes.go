package admin

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/internal/rest"
	"github.com/ringward/ringward/ring/change"
)

// Submit stores a change, and waits for its end for at most wait.
func (c *Client) Submit(ctx context.Context, ring string, batch change.Batch, wait time.Duration) (change.Status, error) {
	return rest.Send[change.Status](ctx, c.rest, heldRequest(http.MethodPost, rest.RingPath(ring, "changes"), wait), batch)
}

// Plan says what a batch would do, and stores nothing.
func (c *Client) Plan(ctx context.Context, ring string, batch change.Batch) (change.Plan, error) {
	r := rest.Request{Method: http.MethodPost, Path: rest.RingPath(ring, "changes"), Query: url.Values{"dry_run": {"true"}}}
	return rest.Send[change.Plan](ctx, c.rest, r, batch)
}

// Change returns a change, after waiting for its end for at most wait.
func (c *Client) Change(ctx context.Context, ring string, id uint64, wait time.Duration) (change.Status, error) {
	return rest.Get[change.Status](ctx, c.rest, heldRequest(http.MethodGet, rest.RingPath(ring, "changes", decimal(id)), wait))
}

// Changes lists all open changes, and then those that have ended, up to that number.
func (c *Client) Changes(ctx context.Context, ring string, ended int) ([]change.Status, error) {
	list, err := rest.Get[wire.Changes](ctx, c.rest, ringGet(ring, url.Values{"ended": {strconv.Itoa(ended)}}, "changes"))
	return list.Changes, err
}

// Abort undoes a change, until the cutover of its last wave. While finished waves are
// being taken back, the status that it returns has not ended.
func (c *Client) Abort(ctx context.Context, ring string, id uint64) (change.Status, error) {
	return rest.Get[change.Status](ctx, c.rest, rest.Request{Method: http.MethodPost, Path: rest.RingPath(ring, "changes", decimal(id), "abort")})
}

// Await returns a change once it has ended, riding out coordinator outages.
func (c *Client) Await(ctx context.Context, ring string, status change.Status) (change.Status, error) {
	for !status.State.Ended() {
		next, err := untilAnswered(ctx, func() (change.Status, error) { return c.Change(ctx, ring, status.ID, 5*time.Second) })
		if err != nil {
			return status, err
		}
		status = next
	}
	return status, nil
}

// untilAnswered makes a call again until a coordinator answers.
func untilAnswered[T any](ctx context.Context, call func() (T, error)) (T, error) {
	pause := backoff.NewExponentialBackOff()
	pause.InitialInterval = 50 * time.Millisecond
	pause.MaxInterval = 2 * time.Second
	poll := func() (T, error) {
		reply, err := call()
		if rest.Final(err) {
			err = backoff.Permanent(err)
		}
		return reply, err
	}
	return backoff.Retry(ctx, poll, backoff.WithBackOff(pause), backoff.WithMaxElapsedTime(0))
}

// Run submits a change and waits for its end. It fails unless the change is done.
func (c *Client) Run(ctx context.Context, ring string, batch change.Batch) (change.Status, error) {
	status, err := c.Submit(ctx, ring, batch, time.Second)
	if err == nil {
		status, err = c.Await(ctx, ring, status)
	}
	if err == nil && status.State != change.Done {
		err = fmt.Errorf("change %d %s: %s", status.ID, status.State, status.Error)
	}
	return status, err
}
