package ringstore

import (
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
)

// BackupSeriesPattern matches what BackupSeries returns.
const BackupSeriesPattern = `[0-9a-f]{8}`

var storedSeries = regexp.MustCompile(`^"(` + BackupSeriesPattern + `)"$`)

// BackupSeries returns the random name that marks this store's automatic backups,
// and makes it at the first call. All coordinators of a store get the same name.
// A new store and a restored one get another, so that neither takes the backups
// of the store that it replaced for its own. After ErrStale, ask again.
func (s *Store) BackupSeries(ctx context.Context) (string, error) {
	found, err := s.get(ctx, backupSeriesKey)
	if err != nil {
		return "", err
	}
	if len(found.Kvs) == 0 {
		return s.beginBackupSeries(ctx)
	}
	match := storedSeries.FindSubmatch(found.Kvs[0].Value)
	if match == nil {
		return "", fmt.Errorf("etcd key %s is damaged: delete it", found.Kvs[0].Key)
	}
	return string(match[1]), nil
}

// beginBackupSeries fails with ErrStale if another coordinator has done so first.
func (s *Store) beginBackupSeries(ctx context.Context) (string, error) {
	name := fmt.Sprintf("%08x", rand.Uint32())
	t := s.begin("")
	t.when(absent(s.prefix + backupSeriesKey))
	t.putRaw(backupSeriesKey, strconv.Quote(name))
	if _, err := t.commit(ctx); err != nil {
		return "", err
	}
	return name, nil
}
