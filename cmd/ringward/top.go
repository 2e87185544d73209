package main

import (
	"cmp"
	"io"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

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
	return calling(cmd, func(c *call, args []string) error {
		if limit < 0 || limit > traffic.MaxLoadKeys {
			return usagef("--keys must be from 0 to %d", traffic.MaxLoadKeys)
		}
		load, err := c.Load(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		if c.json {
			return printJSON(cmd.OutOrStdout(), load)
		}
		load.Keys = load.Keys[:min(len(load.Keys), limit)]
		return printLoad(cmd.OutOrStdout(), args[0], load)
	})
}

func printLoad(w io.Writer, name string, load traffic.Load) error {
	if load.Rate == 0 && len(load.Keys) == 0 {
		say(w, "No load is reported on ring %s. Nodes on client/node report once they serve requests; on a timed ring, clients use client/load.", name)
		return nil
	}
	say(w, "Ring %s: %s a second from %s, imbalance %.2f", name, loadRate(load.Rate), counted(load.Reporters, "reporter"), load.Imbalance)
	say(w, "Balancing: %s", load.Balancing)
	if load.Rate > 0 {
		say(w, "")
		slices.SortStableFunc(load.Nodes, func(a, b traffic.NodeLoad) int { return cmp.Compare(b.Rate/b.Fair, a.Rate/a.Fair) })
		nodes := newTable(w, "NODE", "RATE", "OF ALL", "OF FAIR SHARE")
		for _, n := range load.Nodes {
			nodes.row(n.ID, loadRate(n.Rate), percent(n.Rate/load.Rate), percent(n.Rate/n.Fair))
		}
		if err := nodes.flush(); err != nil {
			return err
		}
	}
	return printHotKeys(w, load.Keys)
}

func printHotKeys(w io.Writer, hot []traffic.HotKey) error {
	if len(hot) == 0 {
		return nil
	}
	say(w, "")
	keys := newTable(w, "HASH", "RATE", "PARTITION", "OWNER", "KEY")
	for _, key := range hot {
		keys.row(strconv.FormatUint(key.Hash, 10), loadRate(key.Rate), strconv.Itoa(key.Partition), key.Owner, key.Key)
	}
	if err := keys.flush(); err != nil || !hot[0].TooHot {
		return err
	}
	say(w, "")
	for _, key := range hot {
		if key.TooHot {
			say(w, "Key %s alone exceeds a node's fair share, so moving it would not help.", cmp.Or(key.Key, "with hash "+strconv.FormatUint(key.Hash, 10)))
		}
	}
	say(w, "Spread reads over replicas, coalesce or cache them, or split the key.")
	return nil
}

// loadRate shows three digits of a small rate, and all whole ones of a large.
func loadRate(rate float64) string {
	if rate < 100 {
		return strconv.FormatFloat(rate, 'g', 3, 64)
	}
	return strconv.FormatFloat(rate, 'f', 0, 64)
}
