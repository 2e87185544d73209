package main

import (
	"errors"
	"math"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/ringward/ringward/coordinator/backups"
	"github.com/ringward/ringward/ringstore"
)

// backupFlags say where and how often serve takes backups by itself.
type backupFlags struct {
	cmd     *cobra.Command
	backups backups.Config
	off     bool
}

func addBackupFlags(cmd *cobra.Command) *backupFlags {
	b := &backupFlags{cmd: cmd}
	flags := cmd.Flags()
	flags.StringVar(&b.backups.Dir, "backup-dir", "", "`DIR` for automatic backups (default: backups in the data directory; none with --etcd)")
	flags.DurationVar(&b.backups.Every, "backup-every", backups.DefaultEvery, "longest `DURATION` between two of them; one also follows each change")
	flags.IntVar(&b.backups.Days, "backup-days", backups.DefaultDays, "keep one of them for each of `N` days")
	flags.Func("backup-space", "`SIZE` that they may take together", func(text string) error {
		size, err := humanize.ParseBytes(text)
		if err != nil || size < 1<<20 || size > math.MaxInt64 {
			return errors.New("give a size such as 8GiB, of at least 1 MiB")
		}
		b.backups.Space = int64(size)
		return nil
	})
	showDefault(cmd, "backup-space", humanize.IBytes(backups.DefaultSpace))
	flags.BoolVar(&b.off, "no-backups", false, "take no automatic backups")
	return b
}

// config refuses flags that would be ignored, since whoever gave one counts on backups.
func (b *backupFlags) config(store ringstore.Config) (backups.Config, error) {
	config := b.backups
	tuning := []string{"backup-every", "backup-days", "backup-space"}
	switch {
	case b.off:
		return backups.Config{}, refuseFlags(b.cmd, "has no effect with --no-backups: leave out one of them", append(tuning, "backup-dir")...)
	case config.Every < time.Minute:
		return config, usagef("--backup-every must be at least 1m; to take no backups, give --no-backups")
	case config.Days < 1:
		return config, usagef("--backup-days must be at least 1")
	case config.Dir != "":
		return config, nil
	case b.cmd.Flags().Changed("backup-dir"):
		return config, usagef("--backup-dir is empty: name a directory, or give --no-backups")
	case store.DataDir == "":
		return backups.Config{}, refuseFlags(b.cmd, "needs --backup-dir, since with --etcd there is no data directory", tuning...)
	}
	config.Dir = filepath.Join(store.DataDir, "backups")
	return config, nil
}
