package main

import (
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/cmd/ringward/internal/output"
	"github.com/ringward/ringward/cmd/ringward/internal/render"
	"github.com/ringward/ringward/ring/change"
)

func watchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "watch RING",
		Short:   "Print each epoch as it happens",
		Long:    "Print the present epoch and then each new one, until Ctrl-C. With --json, each is one line of JSON.",
		Example: "  ringward watch store\n  ringward watch store --json | jq .phase",
	}
	return remoteCommand(cmd, func(c *call, args []string) error {
		name := args[0]
		present, err := c.Ring(c.ctx(), name)
		if err != nil {
			return err
		}
		w := &watcher{call: c, ringName: name, lastPrinted: present.Epoch - 1}
		err = w.run()
		if c.ctx().Err() != nil {
			return nil //nolint:nilerr // Ctrl-C is how a watch ends
		}
		return err
	})
}

// watcher prints the epochs of a ring. It outlasts coordinator outages, and says
// when one begins and ends.
type watcher struct {
	*call
	ringName    string
	lastPrinted uint64
	// trouble is how the user was last told that contact is lost, or "" while all is well.
	trouble string
}

func (w *watcher) run() error {
	follower, err := client.Dial(w.ctx(), w.followerConfig(w.ringName))
	if err != nil {
		return err
	}
	defer follower.Close()
	epochs := follower.Watch(w.ctx())
	// Each tick tries again what has failed, and notices an outage.
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for w.ctx().Err() == nil {
		select {
		case <-epochs:
		case <-ticker.C:
		}
		if err := w.printUpTo(follower.Ring().Epoch()); err != nil {
			return err
		}
		w.noteContact(follower.Status())
	}
	return nil
}

// printUpTo reads the new epochs from the history. That has the words for each,
// and also the epochs that the watch skips if they come fast.
func (w *watcher) printUpTo(epoch uint64) error {
	if epoch <= w.lastPrinted {
		return nil
	}
	history, err := w.fetchHistory(w.ringName, change.Filter{Before: epoch + 1}, int(epoch-w.lastPrinted))
	if err != nil {
		if isTemporary(err) {
			return nil // the next tick asks again
		}
		return err
	}
	for _, entry := range slices.Backward(history.Epochs) {
		if entry.Epoch <= w.lastPrinted {
			continue // epoch numbers jump at a restore, so the page may reach back too far
		}
		if err := w.printEpoch(entry); err != nil {
			return err
		}
	}
	w.lastPrinted = epoch
	return nil
}

func (w *watcher) printEpoch(entry change.Entry) error {
	if w.json {
		return output.JSONLine(w.out(), entry)
	}
	render.Epoch(w.out(), entry)
	return nil
}

func (w *watcher) noteContact(status client.Status) {
	switch {
	case status.Connected && w.trouble != "":
		w.trouble = ""
		output.Line(w.notes(), "In contact again.")
	case status.Err != nil && troubleOf(status.Err) != w.trouble:
		w.trouble = troubleOf(status.Err)
		output.Line(w.notes(), "%s, and still trying: %v", w.trouble, status.Err)
	}
}

func troubleOf(err error) string {
	if errors.Is(err, client.ErrMismatch) || !isTemporary(err) {
		return "Refused"
	}
	return "Out of contact"
}
