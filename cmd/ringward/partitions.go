package main

import (
	"bufio"
	"io"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/cmd/ringward/internal/keylist"
	"github.com/ringward/ringward/cmd/ringward/internal/render"
	"github.com/ringward/ringward/ring"
)

func partitionsCommand() *cobra.Command {
	var at when
	cmd := &cobra.Command{
		Use:   "partitions RING [ID]",
		Short: "List the partitions of each node, or of one",
		Example: `  ringward partitions jobs
  ringward partitions jobs worker-1 --at '10m ago'`,
	}
	cmd.Flags().Var(&at, "at", "answer as of "+whenHelp)
	return remoteCommand(cmd, func(c *call, args []string) error {
		var id string
		if len(args) > 1 {
			id = args[1]
		}
		partitions, err := c.Partitions(c.ctx(), args[0], id, at.When)
		if err != nil {
			return err
		}
		return printResult(c, partitions, func(w io.Writer) error { return render.Partitions(w, partitions) })
	})
}

// lookUpPartitions is lookup --partition.
func (c *call) lookUpPartitions(name string, args []string, at when, history bool) error {
	partitions, err := parsePartitions(args)
	if err != nil {
		return err
	}
	fetch := c.ringWithOwnersAt
	if history {
		fetch = c.ringAt // a ring that is empty now may have had members
	}
	r, err := fetch(name, at)
	if err != nil {
		return err
	}
	keys, err := partitionKeys(r, partitions)
	switch {
	case err != nil:
		return err
	case history:
		return c.printTenures(name, keys[0])
	case c.json:
		return c.streamRoutes(bufio.NewWriter(c.out()), r, keylist.Of(keys))
	}
	return render.PartitionRoutes(c.out(), r, keys)
}

// parsePartitions reads the arguments of lookup --partition.
func parsePartitions(args []string) ([]int, error) {
	if len(args) == 0 {
		return nil, usagef("--partition needs at least one number after RING")
	}
	partitions := make([]int, len(args))
	for i, arg := range args {
		number, err := strconv.Atoi(arg)
		if err != nil {
			return nil, usagef("with --partition each KEY must be a partition's number, not %.40q", arg)
		}
		partitions[i] = number
	}
	return partitions, nil
}

// partitionKeys returns the keys that stand for partitions.
func partitionKeys(r *ring.Ring, partitions []int) ([]string, error) {
	keys := make([]string, len(partitions))
	for i, partition := range partitions {
		key, err := r.PartitionKey(partition)
		if err != nil {
			return nil, err
		}
		keys[i] = key
	}
	return keys, nil
}
