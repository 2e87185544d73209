package agent

import (
	"context"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/ringward/ringward/client/records"
	"github.com/ringward/ringward/ring"
)

// The application is a sorted map from text to text, and knows nothing of hashes, stamps
// or deletes. A key is Position.SortKey in lower-case hexadecimal, which sorts the same
// way, and a value is Record.Append in base64, which carries its format's version.

const (
	// maxEntries is the most entries in one call.
	maxEntries = 128
	// maxStorageAnswer has room for that many of the largest records.
	maxStorageAnswer = maxEntries * 2 * records.MaxValue
	// pastAllRecords sorts after every record's key.
	pastAllRecords = "g"
)

type entry struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// keyRange has the keys from From up to, but without, To.
type keyRange struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// The bodies of the calls and their answers.
type (
	getCall struct {
		Keys []string `json:"keys"`
	}
	getAnswer struct {
		// Values has null, which is read as "", for a key that is absent.
		Values []string `json:"values"`
	}
	putCall struct {
		Entries []entry `json:"entries"`
	}
	scanCall struct {
		keyRange
		Limit int `json:"limit"`
	}
	scanAnswer struct {
		Entries []entry `json:"entries"`
	}
	deleteCall struct {
		Ranges []keyRange `json:"ranges"`
	}
)

// storage is the records.Storage on an application.
type storage struct {
	session *session
	// locks make comparing and storing one step. A position has the lock of its hash.
	locks [1024]sync.Mutex
}

func (st *storage) Get(ctx context.Context, at records.Position) (records.Record, error) {
	found, err := st.getAll(ctx, []string{keyOf(at)})
	if err != nil {
		return records.Record{}, err
	}
	return found[0], nil
}

func (st *storage) getAll(ctx context.Context, keys []string) ([]records.Record, error) {
	values, err := st.session.get(ctx, keys)
	if err != nil {
		return nil, err
	}
	found := make([]records.Record, len(keys))
	for i, value := range values {
		if value == "" {
			continue
		}
		found[i], err = entry{Key: keys[i], Value: value}.record()
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

func (st *storage) Merge(ctx context.Context, batch []records.Record) error {
	for some := range slices.Chunk(batch, maxEntries) {
		if err := st.merge(ctx, some); err != nil {
			return err
		}
	}
	return nil
}

func (st *storage) merge(ctx context.Context, batch []records.Record) error {
	var keys []string
	newest := make(map[string]records.Record, len(batch))
	for _, r := range batch {
		key := keyOf(r.Position)
		other, repeated := newest[key]
		if !repeated {
			keys = append(keys, key)
		}
		if r.Stamp.After(other.Stamp) {
			newest[key] = r
		}
	}

	// A put whose answer is lost ends the session before these locks are released. So it
	// can never land on top of a later one.
	defer st.lock(batch)()
	stored, err := st.getAll(ctx, keys)
	if err != nil {
		return err
	}
	var put putCall
	for i, key := range keys {
		if r := newest[key]; r.Stamp.After(stored[i].Stamp) {
			put.Entries = append(put.Entries, entry{Key: key, Value: base64.StdEncoding.EncodeToString(r.Append(nil))})
		}
	}
	if len(put.Entries) == 0 {
		return nil
	}
	return st.session.write("put", put)
}

// lock takes the locks in one order, so that two batches cannot wait for each other.
func (st *storage) lock(batch []records.Record) (unlock func()) {
	indexes := make([]uint64, len(batch))
	for i, r := range batch {
		indexes[i] = (r.Hash ^ r.Hash>>32) % uint64(len(st.locks)) // a 32-bit hash has its low half zero
	}
	slices.Sort(indexes)
	indexes = slices.Compact(indexes)
	for _, i := range indexes {
		st.locks[i].Lock()
	}
	return func() {
		for _, i := range indexes {
			st.locks[i].Unlock()
		}
	}
}

// Scan starts with small pages, since one record may be all that visit wants. Only an
// empty page ends it, so an application may send fewer entries than it is asked for.
func (st *storage) Scan(ctx context.Context, from records.Position, last uint64, visit func(records.Record) bool) error {
	call := scanCall{keyRange: keyRange{From: keyOf(from), To: keyAfterHash(last)}, Limit: 2}
	for {
		var page scanAnswer
		if err := st.session.read(ctx, "scan", call, &page); err != nil {
			return err
		}
		if page.Entries == nil {
			return fmt.Errorf(`the application's answer to %sscan has no "entries"`, controlPath)
		}
		if len(page.Entries) == 0 {
			return nil
		}
		for _, e := range page.Entries {
			if e.Key < call.From || e.Key >= call.To {
				return fmt.Errorf("the application's scan must give only the keys that were asked for, in order, but it gave %.60q", e.Key)
			}
			r, err := e.record()
			if err != nil || !visit(r) {
				return err
			}
			call.From = keyAfter(e.Key)
		}
		call.Limit = min(call.Limit*4, maxEntries)
	}
}

func (st *storage) Drop(ctx context.Context, spans ring.Spans) error {
	ranges := make([]keyRange, len(spans))
	for i, span := range spans {
		ranges[i] = keyRange{From: keyOf(records.Position{Hash: span.First}), To: keyAfterHash(span.Last)}
	}
	return st.deleteAll(ctx, ranges)
}

// Remove is for the purge of deletes.
func (st *storage) Remove(ctx context.Context, positions []records.Position) error {
	ranges := make([]keyRange, len(positions))
	for i, at := range positions {
		key := keyOf(at)
		ranges[i] = keyRange{From: key, To: keyAfter(key)}
	}
	return st.deleteAll(ctx, ranges)
}

func (st *storage) deleteAll(ctx context.Context, ranges []keyRange) error {
	for some := range slices.Chunk(ranges, maxEntries) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := st.session.write("delete", deleteCall{Ranges: some}); err != nil {
			return err
		}
	}
	return nil
}

func keyOf(at records.Position) string { return hex.EncodeToString(at.SortKey()) }

// keyAfter returns the lowest key that is above another. It has only digits and letters,
// which every collation puts in the same order.
func keyAfter(key string) string { return key + "0" }

func keyAfterHash(hash uint64) string {
	if hash == math.MaxUint64 {
		return pastAllRecords
	}
	return keyOf(records.Position{Hash: hash + 1})
}

func (e entry) record() (r records.Record, err error) {
	data, err := base64.StdEncoding.DecodeString(e.Value)
	if err == nil {
		r, err = records.Parse(data)
	}
	if err != nil {
		return r, fmt.Errorf("the application's value for %.60q is not what it was given: %w", e.Key, err)
	}
	if keyOf(r.Position) != e.Key || r.Stamp.IsZero() {
		return r, fmt.Errorf("the application's value for %.60q is not that key's", e.Key)
	}
	return r, nil
}

// get returns "" for a key that is absent.
func (s *session) get(ctx context.Context, keys []string) ([]string, error) {
	var answer getAnswer
	if err := s.read(ctx, "get", getCall{Keys: keys}, &answer); err != nil {
		return nil, err
	}
	if len(answer.Values) != len(keys) {
		return nil, fmt.Errorf(`the application's answer to %sget has %d "values" for %d keys`, controlPath, len(answer.Values), len(keys))
	}
	return answer.Values, nil
}

// read outlasts ctx, so that a storage which hangs is found out however soon its callers give up.
func (s *session) read(ctx context.Context, name string, arguments, result any) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	defer s.expectAnswer(name)()
	return s.call(s.ctx, name, arguments, result)
}

func (s *session) write(name string, arguments any) error {
	defer s.expectAnswer(name)()
	err := s.callToTheEnd(name, arguments)
	if err != nil {
		s.writeFailed.Store(true)
	}
	return err
}

// expectAnswer ends the session unless stop is called in time.
func (s *session) expectAnswer(name string) (stop func()) {
	return whenOverdue(s.timeout, func() {
		s.fail(fmt.Errorf("the application has not answered %s within %s", controlPath+name, s.timeout))
	})
}
