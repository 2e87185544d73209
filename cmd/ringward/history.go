package main

import (
	"cmp"
	"io"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/cmd/ringward/internal/output"
	"github.com/ringward/ringward/cmd/ringward/internal/render"
	"github.com/ringward/ringward/cmd/ringward/internal/timetext"
	"github.com/ringward/ringward/ring/change"
)

func historyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "history RING",
		Short: "Show who changed what, newest first",
		Long:  "Show who changed what: one row a transition, newest first, with how much moved and how long each phase took.",
		Example: `  ringward history store
  ringward history store --node n3 --since '2 days ago'
  ringward history store --since 14:00 --until 14:30 --phases`,
	}
	var filter change.Filter
	cmd.Flags().StringVar(&filter.Node, "node", "", "only rows that name this `ID`")
	timeFlag(cmd, &filter.Since, timetext.Parse, "since", "only rows from this `TIME` on, such as 14:05 or '10m ago'")
	timeFlag(cmd, &filter.Until, timetext.ParseUpTo, "until", "only rows up to this `TIME`")
	limit := cmd.Flags().UintP("limit", "n", 20, "at most `N` rows; 0 is all")
	phases := cmd.Flags().Bool("phases", false, "one row an epoch, with every phase of each transition")
	return remoteCommand(cmd, func(c *call, args []string) error {
		name := args[0]
		filter.Settled = !*phases
		history, err := c.fetchHistory(name, filter, int(min(*limit, math.MaxInt32)))
		if err != nil {
			return err
		}
		return printResult(c, history, func(w io.Writer) error {
			c.notePeriod(filter)
			if len(history.Epochs) == 0 {
				output.Line(c.notes(), "Nothing in the history of ring %s matches.", name)
				return nil
			}
			if err := render.History(w, history.Epochs); err != nil {
				return err
			}
			if history.Before != 0 {
				output.Line(c.notes(), "There are older rows: --limit 0 shows all.")
			}
			return nil
		})
	})
}

// notePeriod says how --since and --until were understood.
func (c *call) notePeriod(filter change.Filter) {
	if filter.Since.IsZero() && filter.Until.IsZero() {
		return
	}
	from := "the start"
	if !filter.Since.IsZero() {
		from = output.Time(filter.Since)
	}
	output.Line(c.notes(), "From %s to %s.", from, output.Time(cmp.Or(filter.Until, time.Now())))
}

// fetchHistory reads pages until it has limit entries, or all if limit is zero.
func (c *call) fetchHistory(name string, filter change.Filter, limit int) (wire.Epochs, error) {
	all := wire.Epochs{Epochs: []change.Entry{}}
	for {
		filter.Limit = wire.MaxPage
		if limit > 0 {
			filter.Limit = min(wire.MaxPage, limit-len(all.Epochs))
		}
		page, err := c.Epochs(c.ctx(), name, filter)
		if err != nil {
			return wire.Epochs{}, err
		}
		all.Epochs = append(all.Epochs, page.Epochs...)
		all.Before = page.Before
		isLastPage := page.Before == 0
		if isLastPage || len(all.Epochs) == limit {
			return all, nil
		}
		filter.Before = page.Before
	}
}
