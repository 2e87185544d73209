package main

import (
	"github.com/spf13/cobra"

	"github.com/ringward/ringward/ring/change"
)

func joinCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "join RING ID=ADDR...",
		Short: "Add nodes to a ring",
		Long: `Add nodes to a ring, all in one transition. A node that is a member already is updated.
Unless the ring's handoff is timed, the change waits until each new node is running.`,
		Example: `  ringward join cache n1=10.0.0.1:11211 n2=10.0.0.2:11211
  ringward join store n4=10.0.0.4:7000 --zone b --weight 2 --reason "more disk"
  ringward join cache 'rack=7/n5' --addr 10.0.0.5:11211`,
	}
	fields := addMemberFlags(cmd, "`ADDR` of a single node, for when it or the id contains '='")
	return changeCommand(cmd, func(args []string) (change.Batch, error) {
		members, err := membersWith(args[1:], *fields)
		if err != nil {
			return change.Batch{}, err
		}
		for i := range members {
			if err := splitAddr(&members[i]); err != nil {
				return change.Batch{}, err
			}
		}
		return change.Batch{Join: members}, nil
	})
}

func updateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "update RING ID...",
		Short: "Change members' weight, zone, address or health",
		Example: `  ringward update store n1 n2 --weight 2
  ringward update store n3 --addr 10.0.1.3:7000
  ringward update cache n2 --down --reason "disk errors"`,
	}
	fields := addMemberFlags(cmd, "the new `ADDR`")
	addHealthFlags(cmd, fields)
	return changeCommand(cmd, func(args []string) (change.Batch, error) {
		if !fields.AffectPlacement() && !fields.AffectReachability() {
			return change.Batch{}, usagef("say what to change, with --weight, --zone, --tokens, --addr, --up or --down")
		}
		members, err := membersWith(args[1:], *fields)
		return change.Batch{Update: members}, err
	})
}

func leaveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "leave RING [ID...]",
		Short: "Move nodes' ranges to the others, and remove them",
		Example: `  ringward leave store n2 --dry-run
  ringward leave store --zone b
  ringward leave store n2 n3 --force --reason "rack lost"`,
	}
	addForceFlags(cmd)
	replicas := addReplicasFlag(cmd)
	zone := addZoneFlag(cmd)
	return changeCommand(cmd, func(args []string) (change.Batch, error) {
		batch := change.Batch{Leave: args[1:], ByZone: change.ByZone{LeaveZone: *zone}, Replicas: *replicas}
		return batch, checkIDsOrZone(args[1:], *zone)
	})
}

func replaceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replace RING OLD NEW=ADDR",
		Short: "Hand one node's ranges to a new node",
		Long: `Hand one node's ranges to a new node, which inherits its weight, zone and tokens.
With the same id on both sides, rebuild a node that has come back with an empty disk.`,
		Example: `  ringward replace store n2 n7=10.0.0.7:7000
  ringward replace store n2 n2`,
	}
	fields := addMemberFlags(cmd, "`ADDR` of the new node, for when it or the id contains '='")
	addForceFlags(cmd)
	return changeCommand(cmd, func(args []string) (change.Batch, error) {
		replacement := change.Replacement{Old: args[1], New: change.Member{ID: args[2], Fields: *fields}}
		if !replacement.Rebuilds() {
			if err := splitAddr(&replacement.New); err != nil {
				return change.Batch{}, err
			}
		}
		return change.Batch{Replace: []change.Replacement{replacement}}, nil
	})
}

func rebalanceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "rebalance RING",
		Short:   "Even out the members' shares",
		Example: "  ringward rebalance store --dry-run",
	}
	return changeCommand(cmd, func([]string) (change.Batch, error) {
		return change.Batch{Rebalance: true}, nil
	})
}

func resumeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resume RING",
		Short: "Let a ring that is held after a restore go on",
		Long: `Let a ring that is held after a restore go on as it is.
Nodes then drop what the restored ring does not give them, so look at 'ringward status' first.
It needs --force if a running node has seen ranges move after the backup.`,
		Example: `  ringward resume store --reason "n3 is gone for good"`,
	}
	addForceFlags(cmd)
	return changeCommand(cmd, func([]string) (change.Batch, error) {
		return change.Batch{Resume: true}, nil
	})
}

func rollbackCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rollback RING EPOCH",
		Short: "Return to the members and owners of an earlier epoch",
		Long:  "Return to the members and owners of an earlier epoch, by an ordinary transition and under new epoch numbers.",
		Example: `  ringward history store
  ringward rollback store 41 --reason "n7 is too slow"`,
	}
	addForceFlags(cmd)
	return changeCommand(cmd, func(args []string) (change.Batch, error) {
		epoch, err := parseEpoch(args[0], args[1])
		return change.Batch{Rollback: epoch}, err
	})
}
