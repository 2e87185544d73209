package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/cmd/ringward/internal/render"
)

func diffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff RING FROM [TO]",
		Short: "Show what changed between two epochs or times",
		Long:  "Show what changed between two epochs or times. TO is the present unless given.",
		Example: `  ringward diff store 41 45
  ringward diff store 14:05 --ranges`,
	}
	withRanges := cmd.Flags().Bool("ranges", false, "also list each range whose owners differ")
	return remoteCommand(cmd, func(c *call, args []string) error {
		name := args[0]
		var whens [2]when // FROM and TO
		for i, text := range args[1:] {
			if err := whens[i].Set(text); err != nil {
				return usagef("%q is not an epoch: %w", text, err)
			}
		}
		from, err := c.ringAt(name, whens[0])
		if err != nil {
			return err
		}
		to, err := c.ringAt(name, whens[1])
		if err != nil {
			return err
		}
		diff := wire.DiffOf(from, to)
		return printResult(c, diff, func(w io.Writer) error {
			if err := render.Diff(w, diff, from, to); err != nil {
				return err
			}
			if *withRanges {
				return render.DiffRanges(w, diff)
			}
			return nil
		})
	})
}
