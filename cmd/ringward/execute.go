package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/cmd/ringward/internal/output"
)

// Exit statuses.
const (
	exitDone   = 0
	exitFailed = 1
	exitUsage  = 2
)

// errNoCommand is not printed: the list of commands before it says all there is to say.
var errNoCommand = errors.New("name a command")

// usageError ends the program with exitUsage.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// execute runs the command line and returns the exit status.
func execute(ctx context.Context, root *cobra.Command) int {
	root.SilenceUsage = true
	root.SilenceErrors = true
	root.InitDefaultCompletionCmd()
	root.InitDefaultHelpCmd()
	bodyBegan := false
	prepare(root, func() { bodyBegan = true })

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitDone
	}
	if errors.Is(err, errNoCommand) {
		return exitUsage
	}
	if wasInterrupted(ctx, err) {
		err = errors.New("interrupted")
	}
	stderr := root.ErrOrStderr()
	output.Line(stderr, "ringward: %v", err)

	// Cobra's own errors have no type, but they all come before a command's body.
	_, isUsageError := errors.AsType[usageError](err)
	if isUsageError || !bodyBegan {
		if !cmd.HasSubCommands() {
			output.Line(stderr, "Usage: %s", cmd.UseLine())
		}
		output.Line(stderr, "See '%s --help'.", cmd.CommandPath())
		return exitUsage
	}
	if advice := adviceFor(cmd, err); advice != "" {
		output.Line(stderr, "%s", advice)
	}
	return exitFailed
}

func wasInterrupted(ctx context.Context, err error) bool {
	if ctx.Err() == nil {
		return false
	}
	return errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(ctx))
}

// prepare makes cmd and all commands below it read the environment, and call
// beforeBody once their flags and arguments are accepted. It also makes a mistyped
// subcommand an error, which cobra alone would answer with help and success.
func prepare(cmd *cobra.Command, beforeBody func()) {
	for _, sub := range cmd.Commands() {
		prepare(sub, beforeBody)
	}
	body := cmd.RunE
	switch {
	case body != nil:
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			if err := readEnv(cmd); err != nil {
				return err
			}
			beforeBody()
			return body(cmd, args)
		}
	case cmd.Name() == "help":
		cmd.Args = func(cmd *cobra.Command, args []string) error {
			topic, rest, _ := cmd.Root().Find(args)
			return refuseUnknownCommand(topic, rest)
		}
	case cmd.HasSubCommands():
		cmd.Args = refuseUnknownCommand
		cmd.SuggestionsMinimumDistance = 2
		cmd.RunE = func(cmd *cobra.Command, _ []string) error {
			cmd.SetOut(cmd.ErrOrStderr())
			return errors.Join(cmd.Help(), errNoCommand)
		}
	}
}

// refuseUnknownCommand is given the arguments that matched no subcommand of cmd.
func refuseUnknownCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if similar := cmd.SuggestionsFor(args[0]); len(similar) > 0 {
		return fmt.Errorf("unknown command %q: did you mean %s?", args[0], strings.Join(similar, " or "))
	}
	return fmt.Errorf("unknown command %q", args[0])
}
