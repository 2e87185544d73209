package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/cmd/ringward/internal/output"
	"github.com/ringward/ringward/cmd/ringward/internal/render"
	"github.com/ringward/ringward/ring/change"
)

// completionTimeout keeps a shell from hanging on a coordinator that does not answer.
const completionTimeout = 2 * time.Second

// candidate is a value that the shell may offer.
type candidate struct{ value, description string }

// completeArg offers values for the next argument. args are those that are complete.
func (r *remoteFlags) completeArg(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	kind := kindOfArg(cmd, len(args))
	if kind == "FILE" {
		return nil, cobra.ShellCompDirectiveDefault
	}
	return r.completions(cmd, kind, args, typed), cobra.ShellCompDirectiveNoFileComp
}

func (r *remoteFlags) completeNodeFlag(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) == 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp // no ring is named yet
	}
	return r.completions(cmd, "ID", args, typed), cobra.ShellCompDirectiveNoFileComp
}

// completions asks the coordinator. If that fails, there are none.
func (r *remoteFlags) completions(cmd *cobra.Command, kind string, args []string, typed string) []cobra.Completion {
	if err := readEnv(cmd); err != nil {
		return nil
	}
	c, err := r.dial(cmd)
	if err != nil {
		return nil
	}
	defer c.Close()

	var ringName string
	var given []string
	if len(args) > 0 {
		ringName = args[0]
		given = args[1:]
	}
	var completions []cobra.Completion
	for _, found := range c.candidates(kind, ringName) {
		isSafeToType := output.Escape(found.value) == found.value
		if isSafeToType && strings.HasPrefix(found.value, typed) && !slices.Contains(given, found.value) {
			completions = append(completions, cobra.CompletionWithDesc(found.value, output.Escape(found.description)))
		}
	}
	return completions
}

func (c *call) candidates(kind, ringName string) []candidate {
	ctx, cancel := context.WithTimeout(c.ctx(), completionTimeout)
	defer cancel()
	var found []candidate
	switch kind {
	case "RING":
		rings, _ := c.Rings(ctx)
		for _, r := range rings {
			found = append(found, candidate{r.Name, output.Count(len(r.Nodes), "node")})
		}
	case "ID", "OLD":
		r, _ := c.Ring(ctx, ringName)
		for _, n := range r.Nodes {
			found = append(found, candidate{n.ID, n.Addr})
		}
	case "CHANGE":
		open, _ := c.openChanges(ctx, ringName)
		for _, status := range open {
			found = append(found, candidate{output.Uint(status.ID), status.Summary})
		}
	case "EPOCH", "FROM", "TO":
		history, _ := c.Epochs(ctx, ringName, change.Filter{Settled: true, Limit: render.MaxRows})
		for _, entry := range history.Epochs {
			found = append(found, candidate{output.Uint(entry.Epoch), entry.Summary})
		}
	}
	return found
}
