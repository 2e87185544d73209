package ringstore

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
)

// BackupSeriesPattern matches what BackupSeries returns.
const BackupSeriesPattern = `[0-9a-f]{8}`

var storedSeries = regexp.MustCompile(`^"(` + BackupSeriesPattern + `)"$`)

// BackupSeries returns the random name that marks this store's automatic backups,
// and makes it at the first call. All coordinators of a store get the same name.
// A new store and a restored one get another, so that neither takes the backups
// of the store that it replaced for its own.
func (s *Store) BackupSeries(ctx context.Context) (string, error) {
	for {
		found, err := s.get(ctx, backupSeriesKey)
		if err != nil {
			return "", err
		}
		if len(found.Kvs) > 0 {
			match := storedSeries.FindSubmatch(found.Kvs[0].Value)
			if match == nil {
				return "", fmt.Errorf("etcd key %s is damaged: delete it", found.Kvs[0].Key)
			}
			return string(match[1]), nil
		}
		name := make([]byte, 4)
		_, _ = rand.Read(name) // it never fails
		t := s.begin("")
		t.when(absent(s.prefix + backupSeriesKey))
		t.putRaw(backupSeriesKey, `"`+hex.EncodeToString(name)+`"`)
		// ErrStale means that another coordinator has made it first, or that a restore has begun.
		if _, err := t.commit(ctx); errors.Is(err, ErrStale) && s.Err() != nil {
			return "", s.Err()
		} else if err != nil && !errors.Is(err, ErrStale) {
			return "", err
		}
	}
}
