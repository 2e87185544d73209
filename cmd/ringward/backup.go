package main

import (
	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/ringward/ringward/cmd/ringward/internal/output"
)

func backupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save every ring and its history from a running coordinator",
		Long: `Save every ring and its history from a running coordinator.

FILE is replaced at once, and only by a backup that is whole. It holds none of
the nodes' own data.

If something is damaged, all the rest is saved to FILE.partial, FILE is left as it
was, and the command fails.`,
	}
	return remoteCommand(cmd, func(c *call, args []string) error {
		path := args[0]
		if path == "-" {
			return usagef("name a file: a backup is checked before it takes its name")
		}
		saved, err := c.Backup(c.ctx(), path)
		if err != nil {
			return err
		}
		size := humanize.IBytes(uint64(saved.Bytes))
		return printResultLine(c, saved, "saved %s to %s (%s)", output.Count(saved.Rings, "ring"), path, size)
	})
}
