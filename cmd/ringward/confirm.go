package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

var errDeclined = errors.New("nothing was changed")

// withYes gives cmd the flag that confirm reads.
func withYes(cmd *cobra.Command) { cmd.Flags().BoolP("yes", "y", false, "do not ask first") }

// confirm returns nil if the user agrees to an action, such as "delete ring a".
// It asks on a terminal, and needs --yes elsewhere.
func confirm(cmd *cobra.Command, action string) error {
	if yes, _ := cmd.Flags().GetBool("yes"); yes {
		return nil
	}
	if !isTerminal(cmd.InOrStdin()) {
		return usagef("this would %s, and there is no terminal to ask on: add --yes to go on", action)
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "This will %s. Go on? [y/N] ", plain(action))
	answer, err := bufio.NewReader(interruptible(cmd.Context(), cmd.InOrStdin())).ReadString('\n')
	if err != nil {
		fmt.Fprintln(cmd.ErrOrStderr())
	} else if answer = strings.ToLower(strings.TrimSpace(answer)); answer == "y" || answer == "yes" {
		return nil
	}
	return errDeclined
}

// interruptible returns a reader of standard input that fails once ctx ends. The
// read beneath it cannot be stopped, and ends with the process.
func interruptible(ctx context.Context, in io.Reader) io.Reader { return stdin{ctx, in} }

type stdin struct {
	ctx context.Context
	in  io.Reader
}

func (s stdin) Read(p []byte) (int, error) {
	own, done := make([]byte, len(p)), make(chan error, 1)
	go func() {
		n, err := s.in.Read(own)
		own = own[:n]
		done <- err
	}()
	select {
	case err := <-done:
		return copy(p, own), err
	case <-s.ctx.Done():
		return 0, s.ctx.Err()
	}
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
