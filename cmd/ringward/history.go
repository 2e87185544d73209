package main

import (
	"cmp"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/ring"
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
	timeFlag := func(t *time.Time, name, usage string) {
		cmd.Flags().Func(name, usage, func(text string) (err error) {
			*t, err = parseTime(text, time.Now())
			return err
		})
	}
	cmd.Flags().StringVar(&filter.Node, "node", "", "only rows that name this `ID`")
	timeFlag(&filter.Since, "since", "only rows from this `TIME` on, such as 14:05 or '10m ago'")
	timeFlag(&filter.Until, "until", "only rows up to this `TIME`")
	limit := cmd.Flags().UintP("limit", "n", 20, "at most `N` rows; 0 is all")
	phases := cmd.Flags().Bool("phases", false, "one row an epoch, with every phase of each transition")
	return calling(cmd, func(c *call, args []string) error {
		filter.Settled = !*phases
		history, err := c.history(args[0], filter, int(min(*limit, 1<<31-1)))
		return report(c, history, err, func(w io.Writer) error {
			if !filter.Since.IsZero() || !filter.Until.IsZero() {
				from := "the start"
				if !filter.Since.IsZero() {
					from = localTime(filter.Since)
				}
				say(c.notes(), "From %s to %s.", from, localTime(cmp.Or(filter.Until, time.Now())))
			}
			if len(history.Epochs) == 0 {
				say(c.notes(), "Nothing in the history of ring %s matches.", args[0])
				return nil
			}
			if history.Before != 0 {
				defer say(c.notes(), "There are older rows: --limit 0 shows all.")
			}
			return printHistory(w, history.Epochs)
		})
	})
}

// history reads pages until it has limit entries, or all if limit is zero.
func (c *call) history(name string, filter change.Filter, limit int) (wire.Epochs, error) {
	all := wire.Epochs{Epochs: []change.Entry{}}
	for {
		if filter.Limit = wire.MaxPage; limit > 0 {
			filter.Limit = min(wire.MaxPage, limit-len(all.Epochs))
		}
		page, err := c.Epochs(c.ctx(), name, filter)
		all.Epochs, all.Before, filter.Before = append(all.Epochs, page.Epochs...), page.Before, page.Before
		if err != nil || page.Before == 0 || len(all.Epochs) == limit {
			return all, err
		}
	}
}

func printHistory(w io.Writer, entries []change.Entry) error {
	took := func(d ring.Duration) string {
		if d == 0 {
			return ""
		}
		return brief(time.Duration(d))
	}
	t := newTable(w, "EPOCH", "TIME", "BY", "MOVED", "ANNOUNCE", "TRANSFER", "CUTOVER", "WHAT", "REASON")
	for _, e := range entries {
		moved := ""
		if e.Moved > 0 && e.Aborted == "" {
			moved = percent(e.Moved)
		}
		what := happened(e)
		if e.Midway() {
			what = string(e.Phase) + ": " + what
		}
		by, reason := causes(e)
		t.row(decimal(e.Epoch), localTime(e.Time), by, moved, took(e.Took.Announce), took(e.Took.Transfer), took(e.Took.Cutover), what, reason)
	}
	return t.flush()
}

func happened(e change.Entry) string {
	if e.Aborted != "" && !strings.Contains(e.Summary, e.Aborted) {
		return e.Summary + " (undone: " + e.Aborted + ")"
	}
	return e.Summary
}

// causes says who asked for an epoch, and why.
func causes(e change.Entry) (by, reason string) {
	distinct := func(field func(change.Cause) string) (all []string) {
		for _, cause := range e.Changes {
			if text := field(cause); text != "" && !slices.Contains(all, text) {
				all = append(all, text)
			}
		}
		return all
	}
	return change.Some(distinct(func(c change.Cause) string { return c.By })),
		strings.Join(distinct(func(c change.Cause) string { return c.Reason }), "; ")
}
