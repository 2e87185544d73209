package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/cmd/ringward/internal/output"
	"github.com/ringward/ringward/cmd/ringward/internal/render"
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
	return remoteCommand(cmd, func(c *call, args []string) error {
		name := args[0]
		if len(args) == 1 {
			if *wait {
				if err := c.followOpenChanges(name); err != nil {
					return err
				}
			}
			return c.printRingStatus(name)
		}

		id, err := parseChangeID(name, args[1])
		if err != nil {
			return err
		}
		status, err := c.Change(c.ctx(), name, id, 0)
		if err != nil {
			return err
		}
		if *wait {
			return c.awaitOutcome(name, status)
		}
		return printResult(c, status, func(w io.Writer) error {
			render.Change(w, status)
			return nil
		})
	})
}

// followOpenChanges returns once no change is open, however they end.
func (c *call) followOpenChanges(name string) error {
	for {
		open, err := c.openChanges(c.ctx(), name)
		if err != nil || len(open) == 0 {
			return err
		}
		newest := open[0]
		output.Line(c.notes(), "Change %d: %s", newest.ID, newest.Summary)
		if _, err := c.follow(name, newest); err != nil {
			return err
		}
	}
}

// statusJSON is what --json prints: the fields of the ring, and its changes.
type statusJSON struct {
	wire.Ring
	wire.Changes
}

func (c *call) printRingStatus(name string) error {
	changes, err := c.Changes(c.ctx(), name, recentChanges)
	if err != nil {
		return err
	}
	r, err := c.Ring(c.ctx(), name)
	if err != nil {
		return err
	}
	if !c.json {
		defer c.warnOfCluster()
	}
	result := statusJSON{Ring: r, Changes: wire.Changes{Changes: changes}}
	return printResult(c, result, func(w io.Writer) error { return render.Status(w, r, changes) })
}
