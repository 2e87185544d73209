package main

import (
	"github.com/spf13/cobra"

	"github.com/ringward/ringward/ring/change"
)

func pauseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pause RING",
		Short: "Start no new wave, except for repairs",
		Long: `Start no new wave, except for repairs. A wave that is running goes on to its end.
Changes wait, for however long, until 'ringward unpause'.`,
		Example: "  ringward pause store --reason 'peak hours'",
	}
	return changeCommand(cmd, func([]string) (change.Batch, error) { return change.Pausing(true), nil })
}

func unpauseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "unpause RING",
		Short:   "Let a paused ring start waves again",
		Example: "  ringward unpause store",
	}
	return changeCommand(cmd, func([]string) (change.Batch, error) { return change.Pausing(false), nil })
}
