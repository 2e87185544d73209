package ringstore

import (
	"context"
	"strconv"
	"testing"
	"time"
)

// BreakWatch ends the mirror's watch as a lost etcd member does.
func (s *Store) BreakWatch() { s.restartWatch(errMembers) }

// SetFormat marks the store as another version of Ringward would.
func (s *Store) SetFormat(ctx context.Context, format int) error {
	_, err := s.etcd.Put(ctx, s.prefix+formatKey, strconv.Itoa(format))
	return err
}

// SetDiskReserve lasts until the test ends. No store may be open at either time.
func SetDiskReserve(t *testing.T, bytes uint64) {
	old := diskReserve
	diskReserve = bytes
	t.Cleanup(func() { diskReserve = old })
}

// SetKeep sets how long etcd's revisions are kept, as SetDiskReserve does.
func SetKeep(t *testing.T, keep time.Duration) {
	embedded, external := keepEmbedded, keepExternal
	keepEmbedded, keepExternal = keep, keep
	t.Cleanup(func() { keepEmbedded, keepExternal = embedded, external })
}
