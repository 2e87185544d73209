package main

import (
	"bufio"
	"errors"
	"fmt"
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
	answers := make(chan string, 1)
	go func() { // a read of the terminal cannot be interrupted; after Ctrl-C it ends with the process
		answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-cmd.Context().Done():
		fmt.Fprintln(cmd.ErrOrStderr())
	}
	return errDeclined
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
