package storetest

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/records"
)

// storeChecks are for every store.
var storeChecks = []check{
	{"keys and values are kept as given", checkBytes},
	{"the higher stamp stays", checkOrder},
	{"a delete is kept like a value", checkDeletes},
	{"comparing and storing are one step", checkRaces},
	{"a copy is merged by stamp", checkMergedCopy},
	{"an export has every record in its spans", checkExport},
	{"an export beside writes misses no finished one", checkExportBesideWrites},
	{"a copy that fails says so", checkFailedCopy},
	{"a span is removed whole, and nothing else", checkRemoval},
	{"what was acknowledged is there after a restart", checkRestart},
	{"digests follow the records", checkDigests},
}

func checkBytes(t *trial) error {
	keys := []string{"a", "A", "a0", "ab"}
	if !t.textOnly {
		keys = append(keys, "", "a ", "a\x00", "\x00", "\xff\xfe", "\xff\xfd", "a\r\nb", "ключ", strings.Repeat("\x80", records.MaxKey))
	}
	var all []records.Record
	for _, key := range keys {
		all = append(all, records.Record{Position: at(7, key), Stamp: count(1), Value: []byte(key)})
	}
	if !t.textOnly {
		all = append(all, records.Record{Position: at(7, "large"), Stamp: count(1), Value: bytes.Repeat([]byte{0xff}, records.MaxValue)})
	}
	if err := t.store.writeAll(t.ctx, all); err != nil {
		return err
	}
	if err := t.store.expectWithin(t.ctx, everything, all, ErrChangedRecord, "after it was written"); err != nil {
		return err
	}
	if err := t.store.expect(t.ctx, at(7, "aa"), records.Record{}, ErrChangedRecord, "though it was never written"); err != nil {
		return err
	}
	target, err := t.copyOf(everything)
	if err != nil {
		return err
	}
	return target.expectWithin(t.ctx, everything, all, ErrChangedRecord, "after a copy")
}

// stampPairs are each a lower stamp and a higher one. They differ in each of the three
// parts, and where a signed, rounded or little-endian comparison goes wrong.
var stampPairs = [][2]guard.Stamp{
	{guard.NewStamp(1, 9, 9), guard.NewStamp(2, 1, 1)},
	{guard.NewStamp(255, 1, 1), guard.NewStamp(256, 1, 1)},
	{guard.NewStamp(1, 1, 9), guard.NewStamp(1, 2, 1)},
	{guard.NewStamp(1, 1, 1), guard.NewStamp(1, math.MaxUint64, 1)},
	{guard.NewStamp(1, 1, math.MaxUint64-1), guard.NewStamp(1, 1, math.MaxUint64)},
}

// inBothOrders writes two versions of a key in one order, and of another key in the other.
func (t *trial) inBothOrders(name string, lower, higher records.Record, fault error) error {
	for i, pair := range [][]records.Record{{lower, higher}, {higher, lower}} {
		p := at(1<<63, fmt.Sprint(name, "-", i))
		for _, r := range pair {
			r.Position = p
			if err := t.store.write(t.ctx, r); err != nil {
				return err
			}
		}
		if err := t.store.expect(t.ctx, p, higher, fault, "after "+describe(pair[0])+" and then "+describe(pair[1])); err != nil {
			return err
		}
	}
	return nil
}

func checkOrder(t *trial) error {
	var p records.Position
	for i, stamps := range stampPairs {
		if err := t.inBothOrders(fmt.Sprint("pair", i), value(p, stamps[0]), value(p, stamps[1]), ErrWrongMerge); err != nil {
			return err
		}
	}
	return t.inBothOrders("revived", deletion(p, count(1)), value(p, count(2)), ErrWrongMerge)
}

func checkDeletes(t *trial) error {
	lone := deletion(at(1, "never-written"), count(2))
	if err := t.store.write(t.ctx, lone); err != nil {
		return err
	}
	have, err := t.store.get(t.ctx, lone.Position)
	if err != nil {
		return err
	}
	if !same(have, lone) {
		return fmt.Errorf("%w: a key that was only ever deleted has %s, so an older value on another replica would come back", ErrDroppedDelete, describe(have))
	}
	return t.inBothOrders("deleted", value(lone.Position, count(1)), lone, ErrDroppedDelete)
}

func checkRaces(t *trial) error {
	const rounds, keys, writers = 8, 8, 16
	for round := range uint64(rounds) {
		var all, winners []records.Record
		for key := range uint64(keys) {
			p := at(key<<60, fmt.Sprint("round", round, "key", key))
			// Each key's highest stamp starts at another place among its writers.
			for writer := range uint64(writers) {
				all = append(all, value(p, count(1+(writer+round+2*key)%writers)))
			}
			winners = append(winners, value(p, count(writers)))
		}
		err := errors.Join(
			t.store.writeAll(t.ctx, all),
			t.store.expectWithin(t.ctx, everything, winners, ErrWrongMerge, "after concurrent writes"),
		)
		if err != nil {
			return err
		}
	}
	return nil
}

func checkMergedCopy(t *trial) error {
	newerHere, newerThere, onlyHere := at(1, "newer-here"), at(2, "newer-there"), at(3, "only-here")
	source, err := t.openEmpty()
	if err != nil {
		return err
	}
	err = errors.Join(
		source.writeAll(t.ctx, []records.Record{value(newerHere, count(1)), value(newerThere, count(2))}),
		t.store.writeAll(t.ctx, []records.Record{value(newerHere, count(2)), value(newerThere, count(1)), value(onlyHere, count(2))}),
	)
	if err != nil {
		return err
	}
	exported, err := source.export(t.ctx, everything)
	if err != nil {
		return err
	}
	for range 2 { // a copy that fails late is made again
		if err := importBytes(t.ctx, t.store, exported); err != nil {
			return err
		}
	}
	want := []records.Record{value(newerHere, count(2)), value(newerThere, count(2)), value(onlyHere, count(2))}
	return t.store.expectWithin(t.ctx, everything, want, ErrWrongMerge, "after a copy into a store that had records")
}
