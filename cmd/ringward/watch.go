package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

func watchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "watch RING",
		Short:   "Print each epoch as it happens",
		Long:    "Print the present epoch and then each new one, until Ctrl-C. With --json, each is one line of JSON.",
		Example: "  ringward watch store\n  ringward watch store --json | jq .phase",
	}
	return calling(cmd, func(c *call, args []string) error {
		now, err := c.Ring(c.ctx(), args[0])
		if err != nil {
			return err
		}
		shown := now.Epoch - 1
		return c.watchRing(args[0], func(r *ring.Ring) error {
			if r.Epoch() <= shown {
				return nil
			}
			// History has the words for each epoch, and those that a slow reader would skip.
			history, err := c.history(args[0], change.Filter{Before: r.Epoch() + 1}, int(r.Epoch()-shown))
			if err != nil && passing(err) {
				return nil // asked again in a second
			}
			for i := len(history.Epochs) - 1; i >= 0 && err == nil; i-- {
				if entry := history.Epochs[i]; entry.Epoch > shown {
					err = c.printEpoch(entry)
				}
			}
			shown = r.Epoch()
			return err
		})
	})
}

func (c *call) printEpoch(e change.Entry) error {
	if c.json {
		return c.printJSONLine(e)
	}
	what := happened(e)
	by, reason := causes(e)
	if by != "" {
		what += ", by " + by
	}
	if reason != "" {
		what += ": " + reason
	}
	say(c.out(), "%s  epoch %-4d %-8s  %s", localTime(e.Time), e.Epoch, e.Phase, what)
	return nil
}

func (c *call) printJSONLine(value any) error {
	line, err := json.Marshal(value)
	if err == nil {
		_, err = fmt.Fprintf(c.out(), "%s\n", plainJSON(line))
	}
	return err
}

// watchRing calls each with the newest epoch after every change, and once a second
// so that it can try again what failed. It outlasts coordinator outages, says
// when one begins and ends, and returns nil after Ctrl-C.
func (c *call) watchRing(name string, each func(*ring.Ring) error) error {
	watcher, err := client.Dial(c.ctx(), client.Config{Endpoints: c.config.Endpoints, Token: c.config.Token, HTTPClient: c.config.HTTPClient, Ring: name})
	if err != nil {
		return c.unlessInterrupted(err)
	}
	defer watcher.Close()
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	var trouble string
	for epochs := watcher.Watch(c.ctx()); c.ctx().Err() == nil; {
		select {
		case <-epochs:
		case <-tick.C:
		}
		if err := each(watcher.Ring()); err != nil {
			return c.unlessInterrupted(err)
		}
		switch status := watcher.Status(); {
		case status.Connected && trouble != "":
			trouble = ""
			say(c.notes(), "In contact again.")
		case status.Err != nil && troubleOf(status.Err) != trouble:
			trouble = troubleOf(status.Err)
			say(c.notes(), "%s, and still trying: %v", trouble, status.Err)
		}
	}
	return nil
}

func troubleOf(err error) string {
	if errors.Is(err, client.ErrMismatch) || !passing(err) {
		return "Refused"
	}
	return "Out of contact"
}

func (c *call) unlessInterrupted(err error) error {
	select {
	case <-c.ctx().Done():
		return nil
	default:
		return err
	}
}
