package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/cmd/ringward/internal/render"
	"github.com/ringward/ringward/ring/traffic"
)

func topCommand() *cobra.Command {
	var limit int
	cmd := &cobra.Command{
		Use:   "top RING",
		Short: "Show load by node, and the hot keys",
		Long: `Show load by node, and the hot keys.

Rates are what nodes or clients report, in requests a second. A key shows as its
hash unless they send its text; 'ringward lookup --json' gives any key's hash.`,
		Example: "  ringward top cache --keys 3",
	}
	cmd.Flags().IntVar(&limit, "keys", 10, "show the `N` hottest keys")
	return remoteCommand(cmd, func(c *call, args []string) error {
		if limit < 0 || limit > traffic.MaxLoadKeys {
			return usagef("--keys must be from 0 to %d", traffic.MaxLoadKeys)
		}
		name := args[0]
		load, err := c.Load(c.ctx(), name)
		if err != nil {
			return err
		}
		return printResult(c, load, func(w io.Writer) error {
			load.Keys = load.Keys[:min(len(load.Keys), limit)]
			return render.Load(w, name, load)
		})
	})
}
