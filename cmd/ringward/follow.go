package main

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

const (
	// followEvery bounds how late a new phase is shown. The end is seen at once.
	followEvery = 250 * time.Millisecond
	// retellEvery keeps the progress of a long copy from flooding the screen.
	retellEvery = 2 * time.Second
)

// follow prints a change's progress until it ends, riding out coordinator outages.
func (c *call) follow(name string, status change.Status) (change.Status, error) {
	began, away := time.Now(), false
	tell := func(stage, text string) {
		say(c.notes(), "%7s  %-8s  %s", fmt.Sprintf("%.1fs", time.Since(began).Seconds()), stage, text)
	}
	var told change.Status
	var toldAt time.Time
	for !status.State.Ended() {
		newStage := stage(status) != stage(told)
		newWaits := !slices.Equal(status.WaitingOn, told.WaitingOn) && (len(told.WaitingOn) == 0 || time.Since(toldAt) > retellEvery)
		if (newStage || newWaits) && (status.State == change.Running || len(status.WaitingOn) > 0 || time.Since(began) > time.Second) {
			for _, line := range waitLines(status.WaitingOn) {
				tell(stage(status), line)
			}
			told, toldAt = status, time.Now()
		}
		now, err := c.Change(c.ctx(), name, status.ID, followEvery)
		switch {
		case err == nil:
			status, away = now, false
		case c.ctx().Err() != nil:
			return status, stoppedWaiting(name, status)
		case !passing(err):
			return status, err
		default:
			if !away {
				tell("no reply", fmt.Sprintf("%v; the change is stored, so still waiting", err))
			}
			away, told = true, status
			select {
			case <-time.After(followEvery):
			case <-c.ctx().Done():
			}
		}
	}
	return status, nil
}

func stoppedWaiting(name string, status change.Status) error {
	text := fmt.Sprintf("stopped waiting, but change %d goes on: follow it with 'ringward status %s %[1]d --wait'", status.ID, name)
	if status.Phase != ring.Cutover {
		text += fmt.Sprintf(", or undo it with 'ringward abort %s %d'", name, status.ID)
	}
	return errors.New(text)
}

// stage is the phase of a running change, and the state of any other.
func stage(status change.Status) string {
	if status.State == change.Running && status.Phase != "" {
		return string(status.Phase)
	}
	return string(status.State)
}

func waitLines(waits []change.Wait) (lines []string) {
	for _, wait := range waits {
		lines = append(lines, wait.Why)
	}
	if len(lines) == 0 {
		return []string{"under way"}
	}
	return lines
}

// passing reports whether a call that failed may work later.
func passing(err error) bool {
	status := admin.StatusOf(err)
	return status == 0 || status == http.StatusTooManyRequests || status >= http.StatusInternalServerError && status != http.StatusInsufficientStorage
}
