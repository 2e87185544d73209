package storetest

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/client/records"
	"github.com/ringward/ringward/ring"
)

// store is an open store of either kind.
type store struct {
	node.Store
	// storage is nil for a plain node.Store.
	storage records.Storage
	write   func(context.Context, records.Record) error
	get     func(context.Context, records.Position) (records.Record, error)

	dir        string
	closeStore func() error
}

func (s *store) close() error {
	closeStore := s.closeStore
	s.closeStore = nil
	if closeStore == nil {
		return nil
	}
	return closeStore()
}

// writeAll writes records at once, so that a store which syncs can do so for many together.
func (s *store) writeAll(ctx context.Context, all []records.Record) error {
	var writes errgroup.Group
	for _, r := range all {
		writes.Go(func() error { return s.write(ctx, r) })
	}
	return writes.Wait()
}

func (s *store) export(ctx context.Context, spans ring.Spans) ([]byte, error) {
	var exported bytes.Buffer
	err := s.Export(ctx, spans, &exported)
	return exported.Bytes(), err
}

func importBytes(ctx context.Context, s node.Store, data []byte) error {
	return s.Import(ctx, bytes.NewReader(data))
}

// expect returns a fault unless the store has a record at a position. That may be the zero Record.
func (s *store) expect(ctx context.Context, at records.Position, want records.Record, fault error, when string) error {
	have, err := s.get(ctx, at)
	if err != nil || same(have, want) {
		return err
	}
	if want.Deleted && have.Stamp.IsZero() {
		fault = fmt.Errorf("%w: %w", fault, ErrDroppedDelete)
	}
	return fmt.Errorf("%w: %s, key %.40q with hash %d has %s, and should have %s", fault, when, at.Key, at.Hash, describe(have), describe(want))
}

// expectWithin is expect for each of the records whose hash is in the spans.
func (s *store) expectWithin(ctx context.Context, spans ring.Spans, all []records.Record, fault error, when string) error {
	for _, r := range all {
		if !spans.Contains(r.Hash) {
			continue
		}
		if err := s.expect(ctx, r.Position, r, fault, when); err != nil {
			return err
		}
	}
	return nil
}

// expectNoneWithin requires that the store lacks each of the records whose hash is in the spans.
func (s *store) expectNoneWithin(ctx context.Context, spans ring.Spans, all []records.Record, fault error, when string) error {
	absent := make([]records.Record, len(all))
	for i, r := range all {
		absent[i].Position = r.Position
	}
	return s.expectWithin(ctx, spans, absent, fault, when)
}

func same(have, want records.Record) bool {
	return have.Stamp == want.Stamp && have.Found() == want.Found() && (!want.Found() || bytes.Equal(have.Value, want.Value))
}

func describe(r records.Record) string {
	switch {
	case r.Stamp.IsZero():
		return "no record"
	case r.Deleted:
		return "a delete with stamp " + r.Stamp.String()
	}
	return fmt.Sprintf("the value %.40q of %d bytes with stamp %s", r.Value, len(r.Value), r.Stamp)
}

var everything = ring.Spans{ring.Everything}

func at(hash uint64, key string) records.Position {
	return records.Position{Hash: hash, Key: []byte(key)}
}

func value(p records.Position, stamp guard.Stamp) records.Record {
	return records.Record{Position: p, Stamp: stamp, Value: []byte("written with " + stamp.String())}
}

func deletion(p records.Position, stamp guard.Stamp) records.Record {
	return records.Record{Position: p, Stamp: stamp, Deleted: true}
}

func count(n uint64) guard.Stamp { return guard.NewStamp(n, 1, 1) }

// someSpans touch both ends of the hash space, have a span of one hash, and cross the
// middle, where a signed number changes its sign.
var someSpans = ring.Spans{
	{First: 0, Last: 1 << 60},
	{First: 1 << 62, Last: 1 << 62},
	{First: 1<<63 - 1<<61, Last: 1<<63 + 1<<61},
	{First: math.MaxUint64 - 1<<60, Last: math.MaxUint64},
}

// population is sorted. It has keys that share a hash on both sides of each edge of
// someSpans, and enough others to pass a page of 1,000 records or a megabyte. Every
// fifth record is a delete.
func (t *trial) population() (all []records.Record) {
	add := func(hash uint64) {
		r := value(at(hash, fmt.Sprint("key", len(all))), count(2))
		if !t.textOnly {
			r.Value = bytes.Repeat(r.Value, 16)
		}
		if len(all)%5 == 4 {
			r = deletion(r.Position, r.Stamp)
		}
		all = append(all, r)
	}
	for _, span := range someSpans {
		for range 5 {
			for _, hash := range []uint64{span.First - 1, span.First, span.Last, span.Last + 1} {
				add(hash)
			}
		}
	}
	const others = 2500
	for i := range uint64(others) {
		add(i * (math.MaxUint64 / others))
	}
	slices.SortFunc(all, func(a, b records.Record) int { return a.Compare(b.Position) })
	return all
}

// fill writes the population to the trial's store.
func (t *trial) fill() ([]records.Record, error) {
	all := t.population()
	if t.store.storage != nil {
		return all, t.store.storage.Merge(t.ctx, slices.Clone(all))
	}
	return all, t.store.writeAll(t.ctx, all)
}

// copyOf returns a new store that has imported an export of the trial's.
func (t *trial) copyOf(spans ring.Spans) (*store, error) {
	exported, err := t.store.export(t.ctx, spans)
	if err != nil {
		return nil, err
	}
	target, err := t.openEmpty()
	if err != nil {
		return nil, err
	}
	return target, importBytes(t.ctx, target, exported)
}
