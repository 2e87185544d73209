package storetest_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/records"
	"github.com/ringward/ringward/client/storetest"
	"github.com/ringward/ringward/ring"
)

func TestMemoryConforms(t *testing.T) {
	err := storetest.CheckStorage(t.Context(), storetest.Subject[records.Storage]{
		Open:     func(string) (records.Storage, func() error, error) { return new(records.Memory), nil, nil },
		Volatile: true,
	})
	require.NoError(t, err)
}

// mapStore is a node.Store and a records.Storage, with one fault or none.
type mapStore struct {
	fault string
	mu    sync.Mutex
	all   map[string]records.Record
}

func (s *mapStore) Get(_ context.Context, at records.Position) (records.Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.all[string(at.SortKey())], nil
}

func (s *mapStore) Merge(_ context.Context, batch []records.Record) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range batch {
		id := string(r.SortKey())
		have := s.all[id]
		newer := r.Stamp.After(have.Stamp)
		switch s.fault {
		case "the last write wins":
			newer = true
		case "only counts are compared":
			newer = r.Stamp.Count() > have.Stamp.Count()
		case "the lock is let go after comparing":
			if r.Hash<<4 == 0 { // only for a few keys, to keep the test short
				s.mu.Unlock()
				time.Sleep(time.Millisecond)
				s.mu.Lock()
			}
		case "a delete of a missing key is skipped":
			newer = newer && (!r.Deleted || have.Found())
		}
		if s.fault != "the caller's bytes are kept" {
			r.Key, r.Value = bytes.Clone(r.Key), bytes.Clone(r.Value)
		}
		if newer {
			s.all[id] = r
		}
		if newer && r.Deleted && s.fault == "a delete removes the record" {
			delete(s.all, id)
		}
	}
	return nil
}

func (s *mapStore) Scan(_ context.Context, from records.Position, last uint64, visit func(records.Record) bool) error {
	s.mu.Lock()
	sorted := slices.SortedFunc(maps.Values(s.all), func(a, b records.Record) int { return a.Compare(b.Position) })
	s.mu.Unlock()
	switch s.fault {
	case "a scan ends at 1,000 records":
		sorted = sorted[:min(len(sorted), 1000)]
	case "a scan ignores the key to start at":
		from.Key = nil
	}
	for _, r := range sorted {
		skipped := s.fault == "a scan skips deletes" && r.Deleted || s.fault == "a scan leaves out its last hash" && r.Hash == last
		if r.Compare(from) >= 0 && r.Hash <= last && !skipped && !visit(r) {
			break
		}
	}
	return nil
}

func (s *mapStore) Drop(_ context.Context, spans ring.Spans) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fault == "a span of one hash is taken for empty" {
		spans = slices.DeleteFunc(slices.Clone(spans), func(s ring.Span) bool { return s.First == s.Last })
	}
	maps.DeleteFunc(s.all, func(_ string, r records.Record) bool {
		return spans.Contains(r.Hash) && (!r.Deleted || s.fault != "removing a span leaves its deletes")
	})
	return nil
}

func (s *mapStore) Delete(ctx context.Context, spans ring.Spans) error { return s.Drop(ctx, spans) }

func (s *mapStore) Export(ctx context.Context, spans ring.Spans, w io.Writer) (err error) {
	if s.fault == "an export ignores its spans" {
		spans = ring.Spans{ring.Everything}
	}
	for _, span := range spans {
		_ = s.Scan(ctx, records.Position{Hash: span.First}, span.Last, func(r records.Record) bool {
			_, err = w.Write(encode(r))
			return err == nil
		})
	}
	return err
}

func (s *mapStore) Import(ctx context.Context, from io.Reader) error {
	for decoder := json.NewDecoder(from); ; {
		var r records.Record
		err := decoder.Decode(&r)
		if errors.Is(err, io.EOF) || err != nil && s.fault == "an import takes any error for the end" {
			return nil
		}
		if err != nil {
			return err
		}
		_ = s.Merge(ctx, []records.Record{r})
	}
}

func encode(r records.Record) []byte {
	encoded, _ := json.Marshal(r)
	return encoded
}

// opener gives a directory the same records each time, as a disk would.
func opener(fault string) func(dir string) *mapStore {
	disks := map[string]*mapStore{}
	return func(dir string) *mapStore {
		if disks[dir] == nil || fault == "nothing is saved" {
			disks[dir] = &mapStore{fault: fault, all: map[string]records.Record{}}
		}
		return disks[dir]
	}
}

func checkAsStorage(ctx context.Context, fault string) error {
	open := opener(fault)
	return storetest.CheckStorage(ctx, storetest.Subject[records.Storage]{
		Open:     func(dir string) (records.Storage, func() error, error) { return open(dir), nil, nil },
		TextOnly: fault != "",
	})
}

func checkAsStore(ctx context.Context, fault string) error {
	open := opener(fault)
	subject := storetest.Subject[*mapStore]{
		Open:     func(dir string) (*mapStore, func() error, error) { return open(dir), nil, nil },
		TextOnly: fault != "",
	}
	return storetest.CheckStore(ctx, subject, storetest.Access[*mapStore]{
		Encode: encode,
		Get: func(ctx context.Context, s *mapStore, at records.Position) (records.Record, error) {
			return s.Get(ctx, at)
		},
	})
}

func TestASoundStorePasses(t *testing.T) {
	require.NoError(t, checkAsStorage(t.Context(), ""))
	require.NoError(t, checkAsStore(t.Context(), ""))
}

func TestEachFaultIsCaughtAndNamed(t *testing.T) {
	type checker = func(context.Context, string) error
	both, storage, store := []checker{checkAsStorage, checkAsStore}, []checker{checkAsStorage}, []checker{checkAsStore}
	for _, c := range []struct {
		fault  string
		checks []checker
		want   error
		says   string
	}{
		{fault: "the last write wins", checks: both, want: storetest.ErrWrongMerge, says: "the higher stamp stays: wrong merge: after the value"},
		{fault: "only counts are compared", checks: storage, want: storetest.ErrWrongMerge, says: `key "pair2-0"`},
		{fault: "the lock is let go after comparing", checks: storage, want: storetest.ErrWrongMerge, says: "after concurrent writes"},
		{fault: "a delete removes the record", checks: both, want: storetest.ErrDroppedDelete, says: "a delete is kept like a value: dropped delete"},
		{fault: "a delete of a missing key is skipped", checks: storage, want: storetest.ErrDroppedDelete, says: "only ever deleted has no record"},
		{fault: "a scan skips deletes", checks: both, want: storetest.ErrDroppedDelete, says: "incomplete export: dropped delete: in a copy"},
		{fault: "a scan ends at 1,000 records", checks: both, want: storetest.ErrIncompleteExport, says: "has no record, and should have"},
		{fault: "a scan leaves out its last hash", checks: storage, want: storetest.ErrIncompleteExport, says: "with hash 18446744073709551615"},
		{fault: "a scan ignores the key to start at", checks: storage, want: storetest.ErrWrongScan, says: "in place of key"},
		{fault: "the caller's bytes are kept", checks: storage, want: storetest.ErrChangedRecord, says: "were used again"},
		{fault: "removing a span leaves its deletes", checks: storage, want: storetest.ErrWrongRemoval, says: "has a delete"},
		{fault: "a span of one hash is taken for empty", checks: storage, want: storetest.ErrWrongRemoval, says: "after its delete was purged"},
		{fault: "nothing is saved", checks: storage, want: storetest.ErrNotDurable, says: "closed and opened"},
		{fault: "an export ignores its spans", checks: store, want: storetest.ErrExcessExport, says: "should have no record"},
		{fault: "an import takes any error for the end", checks: store, want: storetest.ErrIgnoredFailure, says: "its reader failed halfway"},
	} {
		t.Run(c.fault, func(t *testing.T) {
			t.Parallel()
			for _, check := range c.checks {
				err := check(t.Context(), c.fault)
				require.ErrorIs(t, err, c.want)
				require.ErrorContains(t, err, c.says)
			}
		})
	}
}
