package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/cmd/ringward/internal/render"
	"github.com/ringward/ringward/ring/change"
)

func repairCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "repair RING [ID...]",
		Short: "Compare a ring's replicas, mend what differs, and purge deletes",
		Long: `Compare the replicas of a shared ring, and merge the records where they differ. With IDs,
only the ranges that those nodes own are compared. It fails unless every replica took part.
A store on client/records then purges its deletes, also on an exclusive ring.

Nodes catch up on missed writes by themselves. Use this when a store has lost data in
another way, or to be sure.`,
		Example: "  ringward repair store\n  ringward repair store n3",
	}
	noWait := cmd.Flags().Bool("no-wait", false, "return once the repair is stored")
	status := cmd.Flags().Bool("status", false, "start none, and follow or show the latest repair")
	abort := cmd.Flags().Bool("abort", false, "stop the repair that is running")
	return remoteCommand(cmd, func(c *call, args []string) error {
		name, ids := args[0], args[1:]
		var repair change.Repair
		var err error
		switch {
		case *status && *abort:
			return usagef("give either --status or --abort")
		case (*status || *abort) && len(ids) > 0:
			return usagef("a ring has one repair at a time, so --status and --abort take no ID")
		case *abort:
			repair, err = c.AbortRepair(c.ctx(), name)
		case *status:
			repair, err = c.LastRepair(c.ctx(), name, 0)
		default:
			repair, err = c.StartRepair(c.ctx(), name, ids...)
		}
		if err != nil {
			return err
		}
		if *abort || *noWait && repair.State == change.RepairRunning {
			return c.printRepair(repair)
		}
		return c.followRepair(name, repair)
	})
}

func (c *call) followRepair(name string, repair change.Repair) error {
	repair, err := c.AwaitRepair(c.ctx(), name, repair, render.NewProgress(c.notes()).ShowRepair)
	if repair.State != change.RepairRunning {
		if err := c.printRepair(repair); err != nil {
			return err
		}
	} else if c.ctx().Err() != nil {
		return fmt.Errorf("stopped waiting, but repair %d goes on: follow it with 'ringward repair %s --status', or stop it with --abort", repair.ID, name)
	}
	return err
}

func (c *call) printRepair(repair change.Repair) error {
	return printResult(c, repair, func(w io.Writer) error { return render.Repair(w, repair) })
}
