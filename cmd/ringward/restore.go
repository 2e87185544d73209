package main

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/ringward/ringward/client"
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
		Args: argsAsInUse,
	}
	cmd.Flags().SortFlags = false
	store := withStore(cmd)
	ringFiles := cmd.Flags().StringArray("ring-file", nil, "`FILE` in which a node or client kept a ring newer than the backup's; may be repeated")
	withYes(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		var r coordinator.Restoration
		log := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelError}))
		if r.Store, err = store.config(log); err != nil {
			return err
		}
		r.Store.Log = log
		file, err := os.Open(args[0])
		if err != nil {
			return err
		}
		defer file.Close()
		if r.Backup, err = ringstore.ReadBackup(file); err != nil {
			return fmt.Errorf("%s: %w", args[0], err)
		}
		for _, path := range *ringFiles {
			kept, err := client.ReadFile(path)
			if err != nil {
				return fmt.Errorf("--ring-file: %w", err)
			}
			r.Kept = append(r.Kept, kept)
		}
		where := r.Store.DataDir
		if len(r.Store.Endpoints) > 0 {
			where = r.Store.Prefix + " on " + strings.Join(r.Store.Endpoints, ",")
		}
		what := "the backup of " + r.Backup.Taken.Format(time.RFC3339)
		r.Confirm = func() error { return confirm(cmd, "replace every ring in "+where+" with "+what) }
		done, err := coordinator.Restore(cmd.Context(), r)
		if err == nil {
			say(cmd.OutOrStdout(), "restored %s from %s into %s", english.Plural(len(done.Rings), "ring", ""), what, where)
			printRestored(cmd.OutOrStdout(), done)
		}
		return err
	}
	return cmd
}

func printRestored(w io.Writer, done coordinator.Restored) {
	for _, r := range done.Rings {
		switch {
		case r.Held() == 0:
			say(w, "  %s: epoch %d", r.Name(), r.Epoch())
		case r.NumNodes() == 0:
			say(w, "  %s: epoch %d, held until it is resumed, since it has no members to vouch for it", r.Name(), r.Epoch())
		default:
			say(w, "  %s: epoch %d, held until its nodes are back and none has seen a move after epoch %d", r.Name(), r.Epoch(), r.Held())
		}
	}
	if done.Aside != "" {
		say(w, "The old data is in %s: delete it once all is well.", done.Aside)
	}
}
