// Command ringward runs a coordinator and talks to one. It turns flags into
// calls and prints what comes back, and has no rules of its own.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	root := &cobra.Command{Use: "ringward", SilenceUsage: true, SilenceErrors: true}
	root.AddCommand(serveCommand())
	err := root.ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "ringward:", err)
		os.Exit(1)
	}
}
