package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ringward/ringward/cmd/ringward/internal/render"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// pollInterval bounds how late a new phase is shown. The end of a change is seen
// at once, since the coordinator holds each request until then or for this long.
const pollInterval = 250 * time.Millisecond

// follow prints a change's progress until it ends, and waits out coordinator outages.
// With an error too, it returns the last status that it heard.
func (c *call) follow(name string, status change.Status) (change.Status, error) {
	if status.State.Ended() {
		return status, nil
	}
	progress := render.NewProgress(c.notes())
	defer progress.Close()
	progress.Show(status)
	for {
		latest, err := c.Change(c.ctx(), name, status.ID, pollInterval)
		switch {
		case err == nil && latest.State.Ended():
			return latest, nil
		case err == nil:
			status = latest
			progress.Show(status)
		case c.ctx().Err() != nil:
			return status, stoppedWaitingError(name, status)
		case !isTemporary(err):
			return status, err
		default:
			progress.NoReply(status, err)
			select {
			case <-time.After(pollInterval):
			case <-c.ctx().Done():
			}
		}
	}
}

func stoppedWaitingError(name string, status change.Status) error {
	text := fmt.Sprintf("stopped waiting, but change %d goes on: follow it with 'ringward status %s %[1]d --wait'", status.ID, name)
	if status.Phase != ring.Cutover {
		text += fmt.Sprintf(", or undo it with 'ringward abort %s %d'", name, status.ID)
	}
	return errors.New(text)
}

// openChanges returns the changes that are pending or running, newest first.
func (c *call) openChanges(ctx context.Context, name string) ([]change.Status, error) {
	const ended = 0
	return c.Changes(ctx, name, ended)
}
