package ringstore

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ringward/ringward/internal/refusal"
)

// ErrStale means that a write was based on a snapshot that is out of date.
// Nothing was written, and the mirror has caught up.
var ErrStale = errors.New("the ring changed meanwhile")

// By default etcd takes 1.5 MiB and 128 operations in a request.
const (
	// maxInlineBytes is how large a transaction may be before its further values go in
	// chunks. The rest of the request is for the keys of the 400 changes that one step may end.
	maxInlineBytes = 512 << 10
	// minChunkedBytes is the size below which a value is hardly longer than the name of its chunks.
	minChunkedBytes = 256
	// opsPerNestedTxn gets round the limit on operations: each nested transaction
	// may have as many as its parent leaves unused.
	opsPerNestedTxn = 64
)

// txn is one atomic write. Values that do not fit in it are first written in
// chunks, which nobody reads until the commit names them. Its methods take keys
// without the store's prefix.
type txn struct {
	s        *Store
	ring     string
	compares []clientv3.Cmp
	ops      []clientv3.Op
	staged   staged
	// inlineBytes is the size of ops.
	inlineBytes int
	// lastCommitValue is what the commit writes to lastCommitKey. Only a restore sets it.
	lastCommitValue string
	// evenIfFull lets a small write into a full embedded store.
	evenIfFull bool
	// err is from encoding a value, and fails the commit.
	err error
}

// begin starts a write to a ring, or with "" to none. The write fails if a
// restore has begun since the mirror was loaded.
func (s *Store) begin(ring string) *txn {
	t := &txn{s: s, ring: ring}
	return t.when(s.writtenAt(formatKey, s.formatRevision.Load()))
}

// absent and present take a key with the store's prefix.
func absent(key string) clientv3.Cmp  { return clientv3.Compare(clientv3.CreateRevision(key), "=", 0) }
func present(key string) clientv3.Cmp { return clientv3.Compare(clientv3.CreateRevision(key), ">", 0) }

// writtenAt requires a key to have last been written at a revision, or with zero to be absent.
func (s *Store) writtenAt(key string, revision int64) clientv3.Cmp {
	return clientv3.Compare(clientv3.ModRevision(s.prefix+key), "=", revision)
}

// when adds conditions, without which the commit fails with ErrStale.
func (t *txn) when(compares ...clientv3.Cmp) *txn {
	t.compares = append(t.compares, compares...)
	return t
}

// sameRing requires that the snapshot's ring has not been deleted.
func (t *txn) sameRing(snap *Snapshot) *txn {
	created := clientv3.CreateRevision(t.s.prefix + liveKey(t.ring, headLeaf))
	return t.when(clientv3.Compare(created, "=", snap.createRevision))
}

// sameHead requires that no step has been committed since the snapshot.
func (t *txn) sameHead(snap *Snapshot) *txn {
	return t.when(t.s.writtenAt(liveKey(t.ring, headLeaf), snap.headRevision))
}

// sameLastChange requires that no change has been submitted since the snapshot.
func (t *txn) sameLastChange(snap *Snapshot) *txn {
	return t.when(t.s.writtenAt(liveKey(t.ring, lastChangeLeaf), snap.lastChangeRevision))
}

// putRaw stores a value as it is, never in chunks.
func (t *txn) putRaw(key, value string, options ...clientv3.OpOption) {
	t.ops = append(t.ops, clientv3.OpPut(t.s.prefix+key, value, options...))
	t.inlineBytes += len(t.s.prefix) + len(key) + len(value)
}

// put stores a value as JSON. It returns the value's size, and the prefix of
// its chunks if it has any.
func put[T any](t *txn, key string, value T, options ...clientv3.OpOption) (size int, chunkPrefix string) {
	data, err := json.Marshal(value)
	t.err = errors.Join(t.err, err)
	return len(data), t.putJSON(key, data, options...)
}

func (t *txn) putJSON(key string, data []byte, options ...clientv3.OpOption) (chunkPrefix string) {
	fits := t.inlineBytes+len(data) <= maxInlineBytes
	if fits || len(data) < minChunkedBytes {
		t.putRaw(key, string(data), options...)
		return ""
	}
	chunkPrefix = t.stage(key, data)
	t.putRaw(key, chunkMark+chunkPrefix, options...)
	return chunkPrefix
}

// overwrite is put for a key that may hold a value, whose chunks it deletes.
func overwrite[T any](t *txn, key string, value T) {
	_, newChunks := put(t, key, value)
	allChunks := chunkArea + key + "/"
	if newChunks == "" {
		t.deleteRaw(allChunks, prefixEnd(allChunks))
		return
	}
	// The old ones may sort before the new ones, or after.
	t.deleteRaw(allChunks, newChunks)
	t.deleteRaw(prefixEnd(newChunks), prefixEnd(allChunks))
}

// deleteRaw removes the keys from one up to another, and leaves their chunks.
func (t *txn) deleteRaw(from, end string) {
	t.ops = append(t.ops, clientv3.OpDelete(t.s.prefix+from, t.s.until(end)))
	t.inlineBytes += 2*len(t.s.prefix) + len(from) + len(end)
}

// delete removes the keys from one up to another, with their chunks.
func (t *txn) delete(from, end string) {
	t.deleteRaw(from, end)
	t.deleteRaw(chunkArea+from, chunkArea+end)
}

// apply commits, and returns once the mirror shows the write or what got in its way.
func (t *txn) apply(ctx context.Context) error {
	revision, err := t.commit(ctx)
	if errors.Is(err, ErrStale) {
		if err := t.s.catchUpWith(ctx, t.ring); err != nil {
			return err
		}
	}
	if err != nil {
		return err
	}
	return t.s.mirror.awaitRing(ctx, t.ring, revision)
}

// applyDeletes is apply for a transaction that is there to delete. Deleting is a
// way out of a full store, so on one it leaves out every put, even lastCommitKey's.
func (t *txn) applyDeletes(ctx context.Context) error {
	deletes := slices.DeleteFunc(slices.Clone(t.ops), clientv3.Op.IsPut)
	err := t.apply(ctx)
	if !errors.Is(err, refusal.Full) {
		return err
	}
	revision, err := t.send(ctx, deletes...)
	if err != nil {
		return errors.Join(err, t.s.catchUpWith(ctx, t.ring))
	}
	return t.s.mirror.awaitRing(ctx, t.ring, revision)
}

// commit returns the revision of the write, or ErrStale. It does not wait for the mirror.
func (t *txn) commit(ctx context.Context) (revision int64, err error) {
	if t.err != nil {
		return 0, t.err
	}
	if len(t.staged.chunks) > 0 {
		listKey := newChunkListKey(t.ring)
		defer func() {
			if err != nil {
				_ = t.s.discardChunks(ctx, listKey, t.staged.prefixes) // or else DeleteAbandonedChunks will
			}
		}()
		if err := t.writeChunks(ctx, listKey); err != nil {
			return 0, err
		}
	}
	t.putRaw(lastCommitKey, t.lastCommitValue)
	return t.send(ctx, t.ops...)
}

// send makes one request under the transaction's conditions. One that only
// deletes works on a full store.
func (t *txn) send(ctx context.Context, ops ...clientv3.Op) (revision int64, err error) {
	if !t.evenIfFull && slices.ContainsFunc(ops, clientv3.Op.IsPut) {
		if err := t.s.checkSpace(); err != nil {
			return 0, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	reply, err := t.s.propose(ctx, func(ctx context.Context) (*clientv3.TxnResponse, error) {
		return t.s.etcd.Txn(ctx).If(t.compares...).Then(nestIfMany(ops)...).Commit()
	})
	if err := t.s.afterWrite(err); err != nil {
		return 0, err
	}
	if !reply.Succeeded {
		return 0, ErrStale
	}
	return reply.Header.Revision, nil
}

func nestIfMany(ops []clientv3.Op) []clientv3.Op {
	if len(ops) <= opsPerNestedTxn {
		return ops
	}
	var nested []clientv3.Op
	for group := range slices.Chunk(ops, opsPerNestedTxn) {
		nested = append(nested, clientv3.OpTxn(nil, group, nil))
	}
	return nested
}

// afterWrite takes etcd's answer to a write before the caller hears of it, and
// returns the error to give the caller.
func (s *Store) afterWrite(etcdErr error) error {
	err := explain(etcdErr)
	if err == nil && s.embedded != nil {
		s.embedded.noteWritten()
	}
	if errors.Is(err, refusal.Full) {
		s.noteFull(err)
	}
	return err
}
