package coordinator

import (
	"context"
	"io"

	"github.com/ringward/ringward/coordinator/backups"
	"github.com/ringward/ringward/ringstore"
)

// BackupRequest says who asks for a backup, and of what kind.
type BackupRequest struct {
	By string
	// AllowPartial leaves out what is damaged, which otherwise fails the backup.
	AllowPartial bool
}

// Backup writes every ring with its history, as of one instant.
func (c *Coordinator) Backup(ctx context.Context, to io.Writer, request BackupRequest) error {
	if err := c.store.Err(); err != nil {
		return err
	}
	if err := c.limiter.ReserveBackup(ctx); err != nil {
		return err
	}
	takeTurn := func(name string) (done func(), err error) { return c.backupTurn(ctx, name) }
	omitted, err := c.store.WriteBackup(ctx, to, ringstore.BackupOptions{TakeTurn: takeTurn, AllowPartial: request.AllowPartial})
	if err != nil {
		return err
	}
	if omitted > 0 {
		c.log.Warn("partial backup taken", "by", request.By, "omitted", omitted)
	} else {
		c.log.Info("backup taken", "by", request.By)
	}
	return nil
}

func (c *Coordinator) startBackups() {
	if c.config.Backups.Dir != "" {
		source := backups.Source{Store: c.store, Limiter: c.limiter, TakeTurn: c.backupTurn}
		c.backups = backups.Start(source, c.config.Backups, c.log)
	}
}

// Backups returns what takes this coordinator's automatic backups, or nil if it takes none.
func (c *Coordinator) Backups() *backups.Keeper { return c.backups }
