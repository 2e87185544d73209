package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

func diffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff RING FROM [TO]",
		Short: "Show what changed between two epochs or times",
		Long:  "Show what changed between two epochs or times. TO is the present unless given.",
		Example: `  ringward diff store 41 45
  ringward diff store 14:05 --ranges`,
	}
	ranges := cmd.Flags().Bool("ranges", false, "also list each range whose owners differ")
	return calling(cmd, func(c *call, args []string) error {
		var moments [2]moment
		for i, text := range args[1:] {
			if err := moments[i].Set(text); err != nil {
				return usagef("%q is not an epoch: %w", text, err)
			}
		}
		from, err := c.ringAt(args[0], moments[0])
		if err != nil {
			return err
		}
		to, err := c.ringAt(args[0], moments[1])
		if err != nil {
			return err
		}
		diff := wire.DiffOf(from, to)
		return report(c, diff, nil, func(w io.Writer) error {
			say(w, "From epoch %d to %d, %s of all replicas moved, and %s changed owners.", diff.From, diff.To, percent(diff.Moved), counted(len(diff.Ranges), "range"))
			if err := printShares(w, diff.Nodes, memberDiff(from, to)); err != nil || !*ranges || len(diff.Ranges) == 0 {
				return err
			}
			fmt.Fprintln(w)
			t := newTable(w, "FIRST", "LAST", "FROM", "TO")
			for _, move := range diff.Ranges {
				t.row(decimal(move.First), decimal(move.Last), idList(move.From), idList(move.To))
			}
			return t.flush()
		})
	})
}

func memberDiff(from, to *ring.Ring) map[string][]string {
	effects := map[string][]string{}
	for _, was := range from.Nodes() {
		is, stays := to.Node(was.ID)
		if !stays {
			effects[was.ID] = []string{"left"}
			continue
		}
		for _, difference := range change.Differences(was, is) {
			effects[was.ID] = append(effects[was.ID], difference.Text)
		}
	}
	for _, n := range to.Nodes() {
		if _, was := from.Node(n.ID); !was {
			effects[n.ID] = []string{"joined at " + n.Addr}
		}
	}
	return effects
}
