package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/ring/change"
)

// completionPatience keeps a shell from hanging on a coordinator that does not answer.
const completionPatience = 2 * time.Second

// complete offers values for the argument that the command's Use line has next.
func (r *remote) complete(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	names, kind := strings.Fields(cmd.Use)[1:], ""
	if len(args) < len(names) {
		kind = names[len(args)]
	} else if len(names) > 0 && strings.Contains(names[len(names)-1], "...") {
		kind = names[len(names)-1]
	}
	if kind = strings.Trim(kind, "[]."); kind == "FILE" {
		return nil, cobra.ShellCompDirectiveDefault
	}
	return r.offer(cmd, kind, args, typed), cobra.ShellCompDirectiveNoFileComp
}

func (r *remote) completeNodeFlag(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) == 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return r.offer(cmd, "ID", args, typed), cobra.ShellCompDirectiveNoFileComp
}

// offer asks the coordinator. A call that fails offers nothing.
func (r *remote) offer(cmd *cobra.Command, kind string, args []string, typed string) (offers []cobra.Completion) {
	if readEnv(cmd) != nil {
		return nil
	}
	c, err := r.dial(cmd)
	if err != nil {
		return nil
	}
	defer c.Close()
	ctx, cancel := context.WithTimeout(cmd.Context(), completionPatience)
	defer cancel()
	add := func(value, description string) {
		if strings.HasPrefix(value, typed) && !slices.Contains(args[min(1, len(args)):], value) && plain(value) == value {
			offers = append(offers, cobra.CompletionWithDesc(value, plain(description)))
		}
	}
	switch kind {
	case "RING":
		rings, _ := c.Rings(ctx)
		for _, ring := range rings {
			add(ring.Name, counted(len(ring.Nodes), "node"))
		}
	case "ID", "OLD":
		ring, _ := c.Ring(ctx, args[0])
		for _, n := range ring.Nodes {
			add(n.ID, n.Addr)
		}
	case "CHANGE":
		open, _ := c.Changes(ctx, args[0], 0)
		for _, status := range open {
			add(decimal(status.ID), status.Summary)
		}
	case "EPOCH", "FROM", "TO":
		history, _ := c.Epochs(ctx, args[0], change.Filter{Settled: true, Limit: mostRows})
		for _, entry := range history.Epochs {
			add(decimal(entry.Epoch), entry.Summary)
		}
	}
	return offers
}
