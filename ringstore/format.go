package ringstore

import (
	"context"
	"errors"
	"fmt"
	"strconv"
)

// Format is the version of the keys and values that the store keeps in etcd.
const Format = 1

// Every transaction requires that the format key has not been written since the
// mirror was loaded. A restore writes it first, and so stops all other writers.
var errFormatChanged = errors.New("the format key has changed")

// unknownFormatError is a value of the format key that this version cannot read.
type unknownFormatError string

func (e unknownFormatError) Error() string {
	return fmt.Sprintf("the stored data has format %.20q, and this version of Ringward reads format %d: use the version that wrote it, or a later one", string(e), Format)
}

// readFormat returns the format key's value, which is empty in a new store, and
// notes its revision for later transactions. It refuses another version's value.
func (s *Store) readFormat(ctx context.Context) (string, error) {
	found, err := s.get(ctx, formatKey)
	if err != nil {
		return "", err
	}
	if len(found.Kvs) == 0 {
		s.formatRevision.Store(0)
		return "", nil
	}
	stored := string(found.Kvs[0].Value)
	if stored != restoring && stored != strconv.Itoa(Format) {
		return "", unknownFormatError(stored)
	}
	// A running store keeps its old revision during a restore, so that its writes fail.
	running := s.formatRevision.Load() != 0
	if stored != restoring || !running {
		s.formatRevision.Store(found.Kvs[0].ModRevision)
	}
	return stored, nil
}

// ensureFormat marks a new store with Format, and refuses one that cannot be served.
func (s *Store) ensureFormat(ctx context.Context) error {
	for {
		stored, err := s.readFormat(ctx)
		if _, unknown := errors.AsType[unknownFormatError](err); unknown {
			s.formatUnknown.Store(true)
		}
		switch {
		case err != nil:
			return err
		case stored == restoring:
			return errRestoring
		case stored != "":
			s.formatUnknown.Store(false)
			return nil
		}
		t := s.begin("")
		t.putRaw(formatKey, strconv.Itoa(Format))
		// ErrStale means that another coordinator has marked it first.
		if _, err := t.commit(ctx); err != nil && !errors.Is(err, ErrStale) {
			return err
		}
	}
}

// checkFormatUnchanged requires that, at the reader's revision, the format key is
// still the one that readFormat saw.
func (r *reader) checkFormatUnchanged(ctx context.Context) error {
	found, err := r.get(ctx, formatKey)
	if err != nil {
		return err
	}
	if len(found.Kvs) == 0 || found.Kvs[0].ModRevision != r.s.formatRevision.Load() {
		return errFormatChanged
	}
	return nil
}
