package main

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/cmd/ringward/internal/output"
	"github.com/ringward/ringward/coordinator"
	"github.com/ringward/ringward/ringstore"
)

func restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Put a backup in a data directory or an external etcd",
		Long: `Put a backup in a data directory or an external etcd, in place of what is there.

Stop every coordinator first, and start them again afterwards. Nodes and clients
may keep running. If ranges may have moved or rings were created since the backup,
give the ring file of a node or a client with --ring-file. One that has already
met a restored ring keeps the earlier ring beside it, in a file that ends in
.before-restore.`,
		Args: checkArgs,
	}
	cmd.Flags().SortFlags = false
	store := addStoreFlags(cmd)
	ringFiles := cmd.Flags().StringArray("ring-file", nil, "`FILE` in which a node or client kept a ring newer than the backup's; may be repeated")
	addYesFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		log := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelError}))
		storeConfig, err := store.config(log)
		if err != nil {
			return err
		}
		storeConfig.Log = log
		return restore(cmd, storeConfig, args[0], *ringFiles)
	}
	return cmd
}

func restore(cmd *cobra.Command, store ringstore.Config, backupFile string, ringFiles []string) error {
	file, err := os.Open(backupFile)
	if err != nil {
		return err
	}
	defer file.Close()
	backup, err := ringstore.ReadBackup(file)
	if err != nil {
		return fmt.Errorf("%s: %w", backupFile, err)
	}

	restoration := coordinator.Restoration{Store: store, Backup: backup}
	for _, path := range ringFiles {
		kept, err := client.ReadFile(path)
		if err != nil {
			return fmt.Errorf("--ring-file: %w", err)
		}
		restoration.Kept = append(restoration.Kept, kept)
	}

	source := "the backup of " + backup.Taken.Format(time.RFC3339)
	if len(backup.Omitted) > 0 {
		source = "the partial backup of " + backup.Taken.Format(time.RFC3339)
	}
	for _, what := range backup.Omitted {
		output.Line(cmd.ErrOrStderr(), "The backup lacks %s", what)
	}
	target := store.DataDir
	if len(store.Endpoints) > 0 {
		target = store.Prefix + " on " + strings.Join(store.Endpoints, ",")
	}
	restoration.Confirm = func() error { return confirm(cmd, "replace every ring in "+target+" with "+source) }
	restored, err := coordinator.Restore(cmd.Context(), restoration)
	if err != nil {
		return err
	}
	output.Line(cmd.OutOrStdout(), "restored %s from %s into %s", output.Count(len(restored.Rings), "ring"), source, target)
	printRestored(cmd.OutOrStdout(), restored)
	return nil
}

func printRestored(w io.Writer, restored coordinator.Restored) {
	for _, r := range restored.Rings {
		switch {
		case r.Held() == 0:
			output.Line(w, "  %s: epoch %d", r.Name(), r.Epoch())
		case r.NumNodes() == 0:
			output.Line(w, "  %s: epoch %d, held until it is resumed, since it has no members to vouch for it", r.Name(), r.Epoch())
		default:
			output.Line(w, "  %s: epoch %d, held until its nodes are back and none has seen a move after epoch %d", r.Name(), r.Epoch(), r.Held())
		}
	}
	if restored.Aside != "" {
		output.Line(w, "The old data is in %s: delete it once all is well.", restored.Aside)
	}
}
