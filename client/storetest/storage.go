package storetest

import (
	"fmt"
	"math"
	"slices"

	"github.com/ringward/ringward/client/records"
)

// storageChecks are for a records.Storage alone.
var storageChecks = []check{
	{"a batch is merged in any order", checkBatch},
	{"the storage keeps its own bytes", checkOwnBytes},
	{"a scan is in order, from its position to its last hash", checkScan},
	{"a purge removes its deletes, and nothing else", checkPurge},
}

func checkBatch(t *trial) error {
	rising, falling := at(math.MaxUint64, "rising"), at(0, "falling")
	batch := []records.Record{value(rising, count(1)), value(falling, count(2)), value(rising, count(2)), value(falling, count(1))}
	if err := t.store.storage.Merge(t.ctx, batch); err != nil {
		return err
	}
	want := []records.Record{value(rising, count(2)), value(falling, count(2))}
	return t.store.expectWithin(t.ctx, everything, want, ErrWrongMerge, "after one Merge with two of its versions")
}

func checkOwnBytes(t *trial) error {
	given, want := value(at(1, "key"), count(1)), value(at(1, "key"), count(1))
	if err := t.store.write(t.ctx, given); err != nil {
		return err
	}
	clear(given.Key)
	clear(given.Value)
	if err := t.store.expect(t.ctx, want.Position, want, ErrChangedRecord, "after the bytes given to Merge were used again"); err != nil {
		return err
	}
	got, err := t.store.get(t.ctx, want.Position)
	if err != nil {
		return err
	}
	for n := range uint64(4) { // a database may use a freed page again only after some writes
		if err := t.store.write(t.ctx, value(want.Position, count(2+n))); err != nil {
			return err
		}
	}
	if !same(got, want) {
		return fmt.Errorf("%w: the value that Get returned changed with a later Merge: return a copy", ErrChangedRecord)
	}
	return nil
}

func checkScan(t *trial) error {
	all, err := t.fill()
	if err != nil {
		return err
	}
	// The first records share a hash, so these start between keys of one hash.
	afterSecond := at(all[1].Hash, string(all[1].Key)+"\x00")
	scans := []struct {
		from records.Position
		last uint64
		// stopAfter is the count of records at which visit returns false.
		stopAfter int
	}{
		{last: math.MaxUint64, stopAfter: len(all)},
		{last: math.MaxUint64, stopAfter: 3},
		{from: all[1].Position, last: all[1].Hash, stopAfter: len(all)},
		{from: afterSecond, last: someSpans[2].Last, stopAfter: len(all)},
	}
	for _, scan := range scans {
		want := slices.DeleteFunc(slices.Clone(all), func(r records.Record) bool { return r.Compare(scan.from) < 0 || r.Hash > scan.last })
		want = want[:min(len(want), scan.stopAfter)]
		var seen int
		var fault error
		err := t.store.storage.Scan(t.ctx, scan.from, scan.last, func(r records.Record) bool {
			if fault == nil {
				fault = checkVisit(r, want, seen)
			}
			seen++
			return fault == nil && seen < scan.stopAfter
		})
		if err != nil {
			return err
		}
		if fault == nil && seen < len(want) {
			fault = fmt.Errorf("it ended after %d records of %d", seen, len(want))
		}
		if fault != nil {
			return fmt.Errorf("%w: from key %q with hash %d to hash %d, %w", ErrWrongScan, scan.from.Key, scan.from.Hash, scan.last, fault)
		}
	}
	return nil
}

func checkVisit(r records.Record, want []records.Record, index int) error {
	if index >= len(want) {
		return fmt.Errorf("it gave key %.40q with hash %d after it should have stopped", r.Key, r.Hash)
	}
	if next := want[index]; r.Compare(next.Position) != 0 || !same(r, next) {
		return fmt.Errorf("it gave key %.40q with hash %d and %s, in place of key %q with hash %d and %s", r.Key, r.Hash, describe(r), next.Key, next.Hash, describe(next))
	}
	return nil
}
