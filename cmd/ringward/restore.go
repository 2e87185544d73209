package main

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/cmd/ringward/internal/output"
	"github.com/ringward/ringward/coordinator"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/transition/restore"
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
.before-restore.

A timed ring goes back to the backup's members at once. If the store that is replaced
can be read, the command first says which members that reverts, and keeps the ring
as it was in a file for --ring-file.`,
		Args: checkArgs,
	}
	cmd.Flags().SortFlags = false
	store := addStoreFlags(cmd)
	ringFiles := cmd.Flags().StringArray("ring-file", nil, "`FILE` in which a node or client kept a ring newer than the backup's; may be repeated")
	keyring := cmd.Flags().String("stored-credentials", "", "`WHICH` to leave: keep for the store's own, restore for the backup's, or drop for none")
	addYesFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		choice := ringstore.KeyringChoice(*keyring)
		choices := []ringstore.KeyringChoice{ringstore.KeepCurrentKeyring, ringstore.KeepKeyring, ringstore.RestoreKeyring, ringstore.DropKeyring}
		if !slices.Contains(choices, choice) {
			return usagef("--stored-credentials must be keep, restore or drop, not %q", choice)
		}
		log := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelError}))
		storeConfig, err := store.config(log)
		if err != nil {
			return err
		}
		storeConfig.Log = log
		return restoreBackup(cmd, storeConfig, args[0], *ringFiles, choice)
	}
	return cmd
}

func restoreBackup(cmd *cobra.Command, store ringstore.Config, backupFile string, ringFiles []string, keyring ringstore.KeyringChoice) error {
	file, err := os.Open(backupFile)
	if err != nil {
		return err
	}
	defer file.Close()
	backup, err := ringstore.ReadBackup(file)
	if err != nil {
		return fmt.Errorf("%s: %w", backupFile, err)
	}

	restoration := coordinator.Restoration{Store: store, Backup: backup, Keyring: keyring}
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
	var reversions []restore.Reversion
	var advice []string
	restoration.Reverting = func(found []restore.Reversion) {
		reversions = found
		printReversions(cmd.ErrOrStderr(), found)
	}
	restoration.Confirm = func() error {
		if err := confirm(cmd, "replace every ring in "+target+" with "+source); err != nil {
			return err
		}
		advice = keepReverted(store.DataDir, reversions)
		return nil
	}
	restored, err := coordinator.Restore(cmd.Context(), restoration)
	if err != nil {
		return err
	}
	output.Line(cmd.OutOrStdout(), "restored %s from %s into %s", output.Count(len(restored.Rings), "ring"), source, target)
	printRestored(cmd.OutOrStdout(), restored)
	printRestoredKeyring(cmd.OutOrStdout(), restored.Keyring, keyring)
	for _, sentence := range advice {
		output.Line(cmd.OutOrStdout(), "%s", sentence)
	}
	return nil
}

func printRestored(w io.Writer, restored coordinator.Restored) {
	for _, r := range restored.Rings {
		switch {
		case r.Held() == 0 && !restored.Compared:
			output.Line(w, "  %s: epoch %d, with %s. Any later change of them is reverted.", r.Name(), r.Epoch(), membersOf(r))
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

func membersOf(r *ring.Ring) string {
	var ids []string
	for _, n := range r.Nodes() {
		ids = append(ids, n.ID)
	}
	if len(ids) == 0 {
		return "no members"
	}
	return "the members " + strings.Join(change.FirstFew(ids), ", ")
}
