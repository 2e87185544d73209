package main

import (
	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
)

func backupCommand() *cobra.Command {
	return calling(&cobra.Command{
		Use:   "backup FILE",
		Short: "Save every ring and its history from a running coordinator",
		Long: `Save every ring and its history from a running coordinator.

FILE is replaced at once, and only by a backup that is whole. It holds none of
the nodes' own data.`,
	}, func(c *call, args []string) error {
		if args[0] == "-" {
			return usagef("name a file: a backup is checked before it takes its name")
		}
		b, err := c.Backup(c.cmd.Context(), args[0])
		if err != nil {
			return err
		}
		if c.json {
			return printJSON(c.cmd.OutOrStdout(), b)
		}
		say(c.cmd.OutOrStdout(), "saved %s to %s (%s)", english.Plural(b.Rings, "ring", ""), args[0], humanize.IBytes(uint64(b.Bytes)))
		return nil
	})
}
