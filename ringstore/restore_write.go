package ringstore

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ringward/ringward/internal/archive"
	"github.com/ringward/ringward/transition/restore"
)

// maxRestoreOps is how many writes a restore gathers before it commits them.
const maxRestoreOps = 1000

// replaceKeys deletes all rings from the target's etcd, and writes the backup's.
func (t *Target) replaceKeys(ctx context.Context, b *Backup, results []restore.Result) error {
	w := restoreWriter{s: t.s, highest: strconv.FormatUint(t.Highest, 10)}
	if err := w.clear(ctx); err != nil {
		return err
	}
	err := w.writeKeyring(ctx, t.keyring)
	if err == nil {
		err = w.writeAll(ctx, b, results)
	}
	if errors.Is(err, ErrStale) {
		return errors.New("another restore has begun on this etcd")
	}
	if err != nil && t.s.embedded == nil {
		return fmt.Errorf("the restore is half done, and no coordinator serves until it has run again: %w", err)
	}
	return err
}

// restoreWriter writes a backup in transactions as large as etcd takes.
type restoreWriter struct {
	s *Store
	// highest is Target.Highest, which every transaction but the last leaves in lastCommitKey.
	highest string
	// txn gathers the next writes.
	txn *txn
}

func (w *restoreWriter) begin(ring string) {
	w.txn = w.s.begin(ring)
	w.txn.lastCommitValue = w.highest
}

// clear marks the store as restoring, deletes every ring and ends every lease.
// Keys that are not the store's stay.
func (w *restoreWriter) clear(ctx context.Context) error {
	w.begin("")
	w.txn.when(absent(w.s.prefix + leaderKey))
	w.txn.putRaw(formatKey, restoring)
	w.txn.deleteRaw(liveArea, lastCommitKey)
	for _, area := range historyAreas {
		w.txn.deleteRaw(area, prefixEnd(area))
	}
	revision, err := w.txn.commit(ctx)
	if errors.Is(err, ErrStale) {
		return errInUse
	}
	if err != nil {
		return err
	}
	w.s.formatRevision.Store(revision)

	beforeDeletion := w.s.readerAt(revision - 1)
	for kv, err := range beforeDeletion.keysWithPrefix(ctx, liveArea) {
		if err != nil {
			return err
		}
		if kv.Lease != 0 {
			w.s.revokeTimer(ctx, clientv3.LeaseID(kv.Lease))
		}
	}
	return nil
}

// writeKeyring replaces the store's keyring, unless saved is nil. The mark that a credential has been
// stored comes last, so a restore that follows an interrupted one does not keep half a keyring.
func (w *restoreWriter) writeKeyring(ctx context.Context, saved *SavedKeyring) error {
	if saved == nil {
		return nil
	}
	w.begin("")
	w.txn.deleteRaw(keyringArea, keyringArea+requiredLeaf)
	w.txn.putRaw(keyringArea+requiredLeaf, markValue)
	if _, err := w.txn.commit(ctx); err != nil {
		return err
	}
	w.begin("")
	for name, value := range saved.Credentials {
		w.txn.putRaw(keyringArea+credentialLeaf+name, value)
		if err := w.commitIfFull(ctx); err != nil {
			return err
		}
	}
	if saved.Begun {
		w.txn.putRaw(keyringArea+begunLeaf, markValue)
	}
	_, err := w.txn.commit(ctx)
	return err
}

// writeAll writes each ring with its history, and at last marks the store as fit to serve.
func (w *restoreWriter) writeAll(ctx context.Context, b *Backup, results []restore.Result) error {
	w.begin("")
	// In the file each ring is followed by its history. The ring's result is
	// written in place of its record, and the history as it is.
	err := b.eachRecord(func(r archive.Record) error {
		if r.Kind == archive.Ring && len(results) > 0 {
			result := results[0]
			results = results[1:]
			return w.writeRing(ctx, result)
		}
		if seriesOf := historySeries[r.Kind]; seriesOf != nil {
			w.txn.putJSON(seriesOf(w.txn.ring).key(r.Number), r.JSON)
		}
		return w.commitIfFull(ctx)
	})
	if err != nil {
		return err
	}
	// Those that are left are known only from ring files.
	for _, result := range results {
		if err := w.writeRing(ctx, result); err != nil {
			return err
		}
	}
	w.txn.lastCommitValue = ""
	w.txn.putRaw(formatKey, strconv.Itoa(Format))
	_, err = w.txn.commit(ctx)
	return err
}

func (w *restoreWriter) writeRing(ctx context.Context, result restore.Result) error {
	step := result.Step
	name, epoch := step.Ring.Name(), step.Ring.Epoch()
	state := result.From.After(step)
	w.txn.ring = name

	// A restore goes by another clock than the epochs before it, so it begins a run.
	h := head{Epoch: epoch, Head: state.Head, Run: epoch}
	put(w.txn, deltas(name).key(epoch), step.Delta)
	put(w.txn, entries(name).key(epoch), storedEntry{Entry: step.Entry, Run: h.Run})
	h.Checkpoint = w.txn.putCheckpoint(step.Ring)
	put(w.txn, liveKey(name, headLeaf), h)
	put(w.txn, liveKey(name, lastChangeLeaf), result.LastChange)
	put(w.txn, liveKey(name, departedLeaf), state.Departed)

	for _, ended := range step.Ended {
		put(w.txn, endedChanges(name).key(ended.ID), ended)
		if err := w.commitIfFull(ctx); err != nil {
			return err
		}
	}
	for _, c := range state.Open {
		put(w.txn, openChanges(name).key(c.ID), c)
		if c.Abort != "" {
			put(w.txn, aborts(name).key(c.ID), c.Abort)
		}
		if err := w.commitIfFull(ctx); err != nil {
			return err
		}
	}
	return w.commitIfFull(ctx)
}

// commitIfFull also commits as soon as a value needs chunks, so that large
// values do not pile up in memory.
func (w *restoreWriter) commitIfFull(ctx context.Context) error {
	full := w.txn.inlineBytes >= maxInlineBytes/2 || len(w.txn.ops) >= maxRestoreOps
	hasChunks := len(w.txn.staged.chunks) > 0
	if !full && !hasChunks {
		return nil
	}
	_, err := w.txn.commit(ctx)
	w.begin(w.txn.ring)
	return err
}
