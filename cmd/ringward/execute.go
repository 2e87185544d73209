package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// Exit statuses.
const (
	exitDone   = 0
	exitFailed = 1
	exitUsage  = 2
)

// errNoCommand follows the list of commands, which says all there is to say.
var errNoCommand = errors.New("name a command")

type usageError struct{ error }

// usagef returns an error that ends the program with exitUsage.
func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// execute runs the command line and returns the exit status. Whatever goes wrong
// before a command's RunE begins is wrong usage.
func execute(ctx context.Context, root *cobra.Command) int {
	root.SilenceUsage, root.SilenceErrors = true, true
	root.InitDefaultCompletionCmd()
	root.InitDefaultHelpCmd()
	began := false
	prepare(root, &began)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitDone
	}
	if errors.Is(err, errNoCommand) {
		return exitUsage
	}
	if ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(ctx))) {
		err = errors.New("interrupted")
	}
	fmt.Fprintln(root.ErrOrStderr(), "ringward:", plain(err.Error()))
	if _, usage := errors.AsType[usageError](err); usage || !began {
		if !cmd.HasSubCommands() {
			fmt.Fprintln(root.ErrOrStderr(), "Usage:", cmd.UseLine())
		}
		fmt.Fprintf(root.ErrOrStderr(), "See '%s --help'.\n", cmd.CommandPath())
		return exitUsage
	}
	if hint := advice(cmd, err); hint != "" {
		fmt.Fprintln(root.ErrOrStderr(), plain(hint))
	}
	return exitFailed
}

func prepare(cmd *cobra.Command, began *bool) {
	for _, sub := range cmd.Commands() {
		prepare(sub, began)
	}
	switch run := cmd.RunE; {
	case run != nil:
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			if err := readEnv(cmd); err != nil {
				return err
			}
			*began = true
			return run(cmd, args)
		}
	case cmd.Name() == "help":
		cmd.Args = func(cmd *cobra.Command, args []string) error {
			topic, rest, _ := cmd.Root().Find(args)
			return noSubcommand(topic, rest)
		}
	case cmd.HasSubCommands(): // cobra alone would answer a mistyped subcommand with help and success
		cmd.Args, cmd.SuggestionsMinimumDistance = noSubcommand, 2
		cmd.RunE = func(cmd *cobra.Command, _ []string) error {
			cmd.SetOut(cmd.ErrOrStderr())
			return errors.Join(cmd.Help(), errNoCommand)
		}
	}
}

func noSubcommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return fmt.Errorf("unknown command %q: did you mean %s?", args[0], strings.Join(near, " or "))
	}
	return fmt.Errorf("unknown command %q", args[0])
}

// argsAsInUse checks the arguments against the command's Use line, in which
// [NAME] may be left out and NAME... may be repeated.
func argsAsInUse(cmd *cobra.Command, args []string) error {
	names := strings.Fields(cmd.Use)[1:]
	for i, name := range names {
		if strings.HasPrefix(name, "-") {
			names = names[:i]
			break
		}
		if i >= len(args) && !strings.HasPrefix(name, "[") {
			return fmt.Errorf("%s is missing", strings.TrimSuffix(name, "..."))
		}
		if strings.Contains(name, "...") {
			return nil
		}
	}
	if len(args) > len(names) {
		return fmt.Errorf("unexpected argument %q", args[len(names)])
	}
	return nil
}
