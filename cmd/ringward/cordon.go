package main

import (
	"github.com/spf13/cobra"

	"github.com/ringward/ringward/ring/change"
)

func cordonCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cordon RING [ID...]",
		Short: "Give members no new ranges, or drain them",
		Long: `Give members no new ranges. They go on serving those that they have, and are never evicted.
Nodes that join take their ranges first, in the order given here.
With --drain, all their ranges move to the others now, and they stay members.`,
		Example: `  ringward cordon store n2 --reason "new kernel"
  ringward cordon store --zone b --drain`,
	}
	zone := addZoneFlag(cmd)
	drain := cmd.Flags().Bool("drain", false, "also move all their ranges to the other members")
	return changeCommand(cmd, func(args []string) (batch change.Batch, err error) {
		if *drain {
			batch.Drain, batch.DrainZone = args[1:], *zone
		} else {
			batch.Cordon, batch.CordonZone = args[1:], *zone
		}
		return batch, checkIDsOrZone(args[1:], *zone)
	})
}

func uncordonCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "uncordon RING [ID...]",
		Short: "Give cordoned or drained members their share again",
		Example: `  ringward uncordon store n2
  ringward uncordon store --zone b`,
	}
	zone := addZoneFlag(cmd)
	return changeCommand(cmd, func(args []string) (batch change.Batch, err error) {
		batch.Uncordon, batch.UncordonZone = args[1:], *zone
		return batch, checkIDsOrZone(args[1:], *zone)
	})
}

func addZoneFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("zone", "", "all members of this `ZONE`, in place of ids")
}

// checkIDsOrZone refuses both at once, which could mean either "these too" or "only these".
func checkIDsOrZone(ids []string, zone string) error {
	switch {
	case len(ids) == 0 && zone == "":
		return usagef("ID is missing: name the nodes, or give --zone")
	case len(ids) > 0 && zone != "":
		return usagef("give either ids or --zone, not both")
	}
	return nil
}
