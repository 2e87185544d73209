package main

import (
	"errors"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/client"
)

// This file has what the commands share that run until Ctrl-C beside other programs.

// log writes to standard error, as JSON if that was asked for.
func (c *call) log() (*slog.Logger, error) {
	format := "text"
	if c.json {
		format = "json"
	}
	return newLog(c.notes(), format, "info")
}

// checkAccess fails at once for a wrong name or token. Of an outage it only warns, since
// the ring's client waits that out.
func (c *call) checkAccess(name string, log *slog.Logger) error {
	_, err := c.Ring(c.ctx(), name)
	if err != nil && isTemporary(err) {
		log.Warn("waiting for a coordinator", "error", err)
		return nil
	}
	return err
}

// dialRing returns a client that follows a ring.
func (c *call) dialRing(config client.Config, log *slog.Logger) (*client.Client, error) {
	if err := c.checkAccess(config.Ring, log); err != nil {
		return nil, err
	}
	return client.Dial(c.ctx(), config)
}

// positiveDurationFlag shows *value as its default.
func positiveDurationFlag(cmd *cobra.Command, value *time.Duration, name, usage string) {
	cmd.Flags().Func(name, usage, func(text string) error {
		duration, err := time.ParseDuration(text)
		if err != nil || duration <= 0 {
			return errors.New("give a duration above zero, such as 500ms or 10s")
		}
		*value = duration
		return nil
	})
	showDefault(cmd, name, *value)
}

// refuseFlags is a usage error if one of the flags was given.
func refuseFlags(cmd *cobra.Command, why string, names ...string) error {
	for _, name := range names {
		if cmd.Flags().Changed(name) {
			return usagef("--%s %s", name, why)
		}
	}
	return nil
}
