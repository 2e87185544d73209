package ringstore

import (
	"context"
	"io"
)

// Backup is BackupInTurns with nobody to wait for.
func (s *Store) Backup(ctx context.Context, to io.Writer) error {
	return s.BackupInTurns(ctx, to, func(string) (func(), error) { return func() {}, nil })
}
