package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// recentChanges is how many ended changes status shows.
const recentChanges = 3

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status RING [CHANGE]",
		Short: "Show what is moving, and what it waits for",
		Example: `  ringward status store
  ringward status store 12 --wait`,
	}
	wait := cmd.Flags().Bool("wait", false, "follow the change, or all open ones, to the end")
	return calling(cmd, func(c *call, args []string) error {
		if len(args) > 1 {
			return c.showChange(args[0], args[1], *wait)
		}
		changes, err := c.Changes(c.ctx(), args[0], recentChanges)
		for *wait && err == nil && len(changes) > 0 && !changes[0].State.Ended() {
			say(c.notes(), "Change %d: %s", changes[0].ID, changes[0].Summary)
			if _, err = c.follow(args[0], changes[0]); err == nil {
				changes, err = c.Changes(c.ctx(), args[0], recentChanges)
			}
		}
		if err != nil {
			return err
		}
		r, err := c.Ring(c.ctx(), args[0])
		status := struct {
			wire.Ring
			wire.Changes
		}{r, wire.Changes{Changes: changes}}
		return report(c, status, err, func(w io.Writer) error { return printStatus(w, r, changes) })
	})
}

func (c *call) showChange(name, text string, wait bool) error {
	id, err := parseNumber("CHANGE", text, "ringward status "+name)
	if err != nil {
		return err
	}
	status, err := c.Change(c.ctx(), name, id, 0)
	if err == nil && wait {
		return c.conclude(name, status, true)
	}
	return report(c, status, err, func(w io.Writer) error {
		printChange(w, status)
		return nil
	})
}

func headline(r wire.Ring) string {
	line := fmt.Sprintf("Ring %s is at epoch %d, %s since %s", r.Name, r.Epoch, r.Phase, localTime(r.Time))
	if r.Phase != ring.Stable {
		line = fmt.Sprintf("Ring %s is at epoch %d, in %s since %s, with %s of the keys moving", r.Name, r.Epoch, r.Phase, localTime(r.Time), percent(r.Moving))
	}
	return line + "."
}

func downNodes(r wire.Ring) (ids []string) {
	for _, n := range r.Nodes {
		if !n.Up {
			ids = append(ids, n.ID)
		}
	}
	return ids
}

func printStatus(w io.Writer, r wire.Ring, changes []change.Status) error {
	say(w, "%s", headline(r))
	switch down := downNodes(r); {
	case len(r.Nodes) == 0:
		say(w, "It has no members. Add some with 'ringward join %s ID=ADDR'.", r.Name)
	case len(down) > 0:
		say(w, "DOWN: %d of %s: %s.", len(down), counted(len(r.Nodes), "node"), change.Some(down))
	default:
		say(w, "%s, none down.", counted(len(r.Nodes), "node"))
	}
	if r.StoreFull != "" {
		say(w, "FULL: %s.", r.StoreFull)
	}
	if r.ShortOfReplicas > 0 && len(r.Nodes) > 0 {
		say(w, "SHORT: %s of the keys have fewer than %d replicas. Join more nodes.", percent(r.ShortOfReplicas), r.Replicas)
	}
	if r.Unwritable > 0 && len(r.Nodes) > 0 {
		say(w, "NO WRITES: %s of the keys have too few owners for a write to succeed. Join more nodes, or lower replicas with: ringward ring set %s --replicas N", percent(r.Unwritable), r.Name)
	}
	switch {
	case len(r.Ahead) > 0:
		say(w, "HELD: restored from a backup of epoch %d, but ranges moved after it, as %s has seen. Restore again, with its ring file as --ring-file.", r.Held, change.Some(r.Ahead))
	case r.Held != 0 && len(r.Nodes) == 0:
		say(w, "HELD: restored from a backup of epoch %d, which has no members. If none has joined since, 'ringward resume %s'.", r.Held, r.Name)
	case r.Held != 0:
		say(w, "HELD: restored from a backup of epoch %d. Nothing moves until all nodes are back, or 'ringward resume %s'.", r.Held, r.Name)
	}

	open := slices.DeleteFunc(slices.Clone(changes), func(s change.Status) bool { return s.State.Ended() })
	ended := changes[len(open):]
	slices.Reverse(open)
	slices.SortStableFunc(open, func(a, b change.Status) int { return -strings.Compare(string(a.State), string(b.State)) }) // running first
	for i, status := range open[:min(len(open), mostRows)] {
		if i > 0 && status.State == change.Running {
			status.WaitingOn = nil // one transition carries them all
		}
		fmt.Fprintln(w)
		printChange(w, status)
	}
	if len(open) > mostRows {
		say(w, "and %d more open changes, which --json lists.", len(open)-mostRows)
	}

	nodes := r.Nodes
	if len(nodes) > mostRows {
		nodes = slices.DeleteFunc(slices.Clone(nodes), func(n wire.Node) bool { return n.Up && n.State == ring.Active })
		nodes = nodes[:min(len(nodes), mostRows)]
	}
	if len(nodes) > 0 {
		fmt.Fprintln(w)
		if err := printNodes(w, nodes); err != nil {
			return err
		}
		if len(nodes) < len(r.Nodes) {
			say(w, "and %d more, which 'ringward ring show %s' lists.", len(r.Nodes)-len(nodes), r.Name)
		}
	}
	if len(ended) == 0 {
		return nil
	}
	fmt.Fprintln(w)
	t := newTable(w, "CHANGE", "ENDED", "STATE", "BY", "WHAT")
	for _, status := range ended {
		t.row(decimal(status.ID), localTime(status.Ended), string(status.State), status.By, strings.TrimSuffix(status.Summary+": "+status.Error, ": "))
	}
	return t.flush()
}

func printChange(w io.Writer, status change.Status) {
	say(w, "Change %d is %s: %s", status.ID, status.State, status.Summary)
	asked := brief(time.Since(status.Asked)) + " ago"
	if status.By != "" {
		asked += " by " + status.By
	}
	if status.Reason != "" {
		asked += ": " + status.Reason
	}
	say(w, "  asked %s", asked)
	for _, wait := range status.WaitingOn {
		say(w, "  waiting: %s", wait.Why)
	}
	if status.Error != "" {
		say(w, "  error: %s", status.Error)
	}
}
