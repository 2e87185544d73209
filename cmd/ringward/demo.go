package main

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/cmd/ringward/internal/demo"
	"github.com/ringward/ringward/cmd/ringward/internal/prompt"
)

func demoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Join, drain and kill the nodes of a real store, and audit every write",
		Long: `Join, drain and kill the nodes of a real store, and audit every write.

It runs on free loopback ports and in a temporary directory, and leaves nothing
behind. It fails if an acknowledged write is lost or a read is stale.`,
		Args: checkArgs,
	}
	stay := cmd.Flags().Bool("stay", false, "keep the store and its traffic running until Ctrl-C")
	asNode := cmd.Flags().Bool("node", false, "be one of a demo's nodes")
	_ = cmd.Flags().MarkHidden("node")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *asNode {
			return demo.Node(cmd.InOrStdin(), cmd.OutOrStdout())
		}
		self, err := os.Executable()
		if err != nil {
			return err
		}
		// A closed terminal or pipe must not end the process before it has cleaned up.
		signal.Ignore(syscall.SIGPIPE)
		ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP)
		defer stop()
		out := cmd.OutOrStdout()
		wantsPlainText := os.Getenv("TERM") == "dumb" || os.Getenv("NO_COLOR") != ""
		return demo.Run(ctx, demo.Config{
			Out:         out,
			Terminal:    prompt.IsTerminal(out) && !wantsPlainText,
			Stay:        *stay,
			NodeCommand: []string{self, "demo", "--node"},
			Version:     currentVersion(),
		})
	}
	return cmd
}
