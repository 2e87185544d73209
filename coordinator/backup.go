package coordinator

import (
	"context"
	"io"
)

// Backup writes every ring with its history, as of one instant.
func (c *Coordinator) Backup(ctx context.Context, to io.Writer, by string) error {
	if err := c.store.Err(); err != nil {
		return err
	}
	if err := c.gate.ReserveBackup(ctx); err != nil {
		return err
	}
	takeTurn := func(name string) (done func(), err error) { return c.backupTurn(ctx, name) }
	if err := c.store.BackupInTurns(ctx, to, takeTurn); err != nil {
		return err
	}
	c.log.Info("backup taken", "by", by)
	return nil
}
