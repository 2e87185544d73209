package main

import (
	"strconv"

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
	fields := fieldFlags(cmd, "`ADDR` of a single node, for when it or the id contains '='")
	return changing(cmd, func(_ *call, args []string) (batch change.Batch, err error) {
		if batch.Join, err = named(args[1:], *fields); err != nil {
			return batch, err
		}
		for i := range batch.Join {
			if err := splitAddr(&batch.Join[i]); err != nil {
				return batch, err
			}
		}
		return batch, nil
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
	fields := fieldFlags(cmd, "the new `ADDR`")
	health := func(up bool) func(string) error {
		return func(text string) error {
			meant, err := strconv.ParseBool(text)
			fields.Up = new(meant == up)
			return err
		}
	}
	cmd.Flags().BoolFunc("up", "mark as up, on a timed ring", health(true))
	cmd.Flags().BoolFunc("down", "mark as down, on a timed ring", health(false))
	cmd.MarkFlagsMutuallyExclusive("up", "down")
	return changing(cmd, func(_ *call, args []string) (batch change.Batch, err error) {
		if !fields.Placing() && !fields.Reachability() {
			return batch, usagef("say what to change, with --weight, --zone, --tokens, --addr, --up or --down")
		}
		batch.Update, err = named(args[1:], *fields)
		return batch, err
	})
}

func leaveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "leave RING ID...",
		Short: "Move nodes' ranges to the others, and remove them",
		Example: `  ringward leave store n2 --dry-run
  ringward leave store n2 n3 --force --reason "rack lost"`,
	}
	withForce(cmd)
	replicas := withReplicas(cmd)
	return changing(cmd, func(_ *call, args []string) (change.Batch, error) {
		return change.Batch{Leave: args[1:], Replicas: *replicas}, nil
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
	fields := fieldFlags(cmd, "`ADDR` of the new node, for when it or the id contains '='")
	withForce(cmd)
	return changing(cmd, func(_ *call, args []string) (batch change.Batch, err error) {
		r := change.Replacement{Old: args[1], New: change.Member{ID: args[2], Fields: *fields}}
		if !r.Rebuilds() {
			err = splitAddr(&r.New)
		}
		return change.Batch{Replace: []change.Replacement{r}}, err
	})
}

func rebalanceCommand() *cobra.Command {
	return changing(&cobra.Command{
		Use:     "rebalance RING",
		Short:   "Even out the members' shares",
		Example: "  ringward rebalance store --dry-run",
	}, func(*call, []string) (change.Batch, error) { return change.Batch{Rebalance: true}, nil })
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
	withForce(cmd)
	return changing(cmd, func(*call, []string) (change.Batch, error) { return change.Batch{Resume: true}, nil })
}

func rollbackCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rollback RING EPOCH",
		Short: "Return to the members and owners of an earlier epoch",
		Long:  "Return to the members and owners of an earlier epoch, by an ordinary transition and under new epoch numbers.",
		Example: `  ringward history store
  ringward rollback store 41 --reason "n7 is too slow"`,
	}
	withForce(cmd)
	return changing(cmd, func(_ *call, args []string) (batch change.Batch, err error) {
		batch.Rollback, err = parseNumber("EPOCH", args[1], "ringward history "+args[0])
		return batch, err
	})
}

// parseNumber reads the number of an epoch or a change.
func parseNumber(what, text, lister string) (uint64, error) {
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil || n == 0 {
		return 0, usagef("%s must be a number that '%s' shows, not %q", what, lister, text)
	}
	return n, nil
}
