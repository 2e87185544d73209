// Command ringward runs a coordinator and talks to one. It turns flags into
// calls and prints what comes back, and has no rules of its own.
//
// Each command has a file of its name, but for those in members.go. remoteCommand
// makes one that calls a coordinator, and changeCommand one that changes a ring.
// The tables that they print are in internal/render.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends the process at once
	os.Exit(execute(ctx, rootCommand()))
}

func rootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "ringward",
		Short: "Ringward decides which nodes own which keys, and changes that safely",
		Example: `  ringward serve &
  ringward ring create cache --handoff timed --overlap 2s
  ringward join cache n1=10.0.0.1:11211 n2=10.0.0.2:11211
  ringward lookup cache user:42`,
	}
	addGroup(root, "Run:",
		demoCommand(),
		serveCommand(),
		agentCommand(),
		proxyCommand(),
		checkCommand(),
	)
	addGroup(root, "Change:",
		ringCommand(),
		joinCommand(),
		leaveCommand(),
		replaceCommand(),
		updateCommand(),
		cordonCommand(),
		uncordonCommand(),
		applyCommand(),
		rebalanceCommand(),
		pauseCommand(),
		unpauseCommand(),
		abortCommand(),
		rollbackCommand(),
	)
	addGroup(root, "Look:",
		statusCommand(),
		stoppableCommand(),
		lookupCommand(),
		partitionsCommand(),
		historyCommand(),
		diffCommand(),
		watchCommand(),
		topCommand(),
	)
	addGroup(root, "Adopt:",
		importCommand(),
		exportCommand(),
	)
	addGroup(root, "Administer:",
		repairCommand(),
		clusterCommand(),
		backupCommand(),
		restoreCommand(),
		resumeCommand(),
		credentialCommand(),
	)
	root.AddCommand(versionCommand(), watchdogCommand())
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}
