package storetest

import (
	"fmt"

	"github.com/ringward/ringward/client/internal/purge"
	"github.com/ringward/ringward/client/records"
)

// checkPurge removes deletes as a node does: through Remove, or else through a Drop of single hashes.
func checkPurge(t *trial) error {
	stay := []records.Record{value(at(9, "before"), count(1)), value(at(11, "between"), count(1)), value(at(14, "after"), count(1)), value(at(20, "tag"), count(1))}
	deletes := []records.Record{deletion(at(10, "a"), count(5)), deletion(at(12, "b"), count(5)), deletion(at(12, "c"), count(5)), deletion(at(13, "d"), count(5))}
	if _, removes := t.store.storage.(records.Remover); removes {
		deletes = append(deletes, deletion(at(20, "tag too"), count(5)))
	}
	var batch []purge.Delete
	for _, d := range deletes {
		batch = append(batch, purge.Delete{Hash: d.Hash, Key: d.Key, Stamp: d.Stamp})
	}
	if err := t.store.writeAll(t.ctx, append(stay, deletes...)); err != nil {
		return err
	}
	if _, err := (records.Store{Storage: t.store.storage}).RemoveDeletes(t.ctx, batch); err != nil {
		return err
	}
	if err := t.store.expectWithin(t.ctx, everything, stay, ErrWrongRemoval, "after the deletes beside it were purged"); err != nil {
		return err
	}
	for _, d := range deletes {
		have, err := t.store.get(t.ctx, d.Position)
		if err != nil {
			return err
		}
		if !have.Stamp.IsZero() {
			return fmt.Errorf("%w: key %q still has %s after its delete was purged", ErrWrongRemoval, d.Key, describe(have))
		}
	}
	return nil
}
