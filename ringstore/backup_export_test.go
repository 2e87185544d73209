package ringstore

import (
	"context"
	"io"
)

// Backup writes a complete backup, with nobody to wait for.
func (s *Store) Backup(ctx context.Context, to io.Writer) error {
	_, err := s.WriteBackup(ctx, to, BackupOptions{TakeTurn: noWait})
	return err
}

// PartialBackup is Backup that leaves out what is damaged.
func (s *Store) PartialBackup(ctx context.Context, to io.Writer) error {
	_, err := s.WriteBackup(ctx, to, BackupOptions{TakeTurn: noWait, AllowPartial: true})
	return err
}

func noWait(string) (done func(), err error) { return func() {}, nil }
