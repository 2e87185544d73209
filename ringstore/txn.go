package ringstore

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// ErrStale means that a write was based on a snapshot that is out of date.
// Nothing was written, and the mirror has caught up.
var ErrStale = errors.New("the ring changed meanwhile")

// By default etcd takes 1.5 MiB and 128 operations in a request. A nested
// transaction may have as many operations as its parent leaves unused. What the
// budget leaves is for the keys of the 400 changes that one step may end.
const (
	inlineBudget = 512 << 10
	opsPerNest   = 64
)

// txn is one atomic write. Values that do not fit in it are first written in
// chunks, which nobody reads until the commit names them.
type txn struct {
	s        *Store
	ring     string
	compares []clientv3.Cmp
	ops      []clientv3.Op
	staged   staged
	inline   int
	// pulse is what the commit writes to the pulse key.
	pulse string
	err   error
}

// begin starts a write that fails if a restore has begun since the mirror was loaded.
func (s *Store) begin(ring string) *txn {
	return (&txn{s: s, ring: ring}).when(clientv3.Compare(clientv3.ModRevision(s.prefix+formatKey), "=", s.claimed.Load()))
}

func absent(key string) clientv3.Cmp  { return clientv3.Compare(clientv3.CreateRevision(key), "=", 0) }
func present(key string) clientv3.Cmp { return clientv3.Compare(clientv3.CreateRevision(key), ">", 0) }

func (t *txn) when(compares ...clientv3.Cmp) *txn {
	t.compares = append(t.compares, compares...)
	return t
}

// unchanged requires a live key to have last been written at a revision, or
// with zero to be absent.
func (t *txn) unchanged(leaf string, revision int64) *txn {
	return t.when(clientv3.Compare(clientv3.ModRevision(t.s.prefix+liveKey(t.ring, leaf)), "=", revision))
}

// sameRing requires that the snapshot's ring has not been deleted.
func (t *txn) sameRing(snap *Snapshot) *txn {
	return t.when(clientv3.Compare(clientv3.CreateRevision(t.s.prefix+liveKey(t.ring, headLeaf)), "=", snap.created))
}

func (t *txn) putRaw(key, value string, options ...clientv3.OpOption) {
	t.ops = append(t.ops, clientv3.OpPut(t.s.prefix+key, value, options...))
	t.inline += len(t.s.prefix) + len(key) + len(value)
}

// put stores a value as JSON. It returns the value's size, and the prefix of
// its chunks if it has any.
func put[T any](t *txn, key string, value T, options ...clientv3.OpOption) (size int, chunks string) {
	data, err := json.Marshal(value)
	t.err = errors.Join(t.err, err)
	return len(data), t.putJSON(key, data, options...)
}

func (t *txn) putJSON(key string, data []byte, options ...clientv3.OpOption) (chunks string) {
	if t.inline+len(data) <= inlineBudget || len(data) < 256 {
		t.putRaw(key, string(data), options...)
		return ""
	}
	chunks = t.stage(key, data)
	t.putRaw(key, chunkMark+chunks, options...)
	return chunks
}

// overwrite is put for a key that may hold a value, whose chunks it deletes.
func overwrite[T any](t *txn, key string, value T) {
	all := chunkArea + key + "/"
	if _, chunks := put(t, key, value); chunks == "" {
		t.deleteRaw(all, after(all))
	} else {
		t.deleteRaw(all, chunks)
		t.deleteRaw(after(chunks), after(all))
	}
}

func (t *txn) deleteRaw(from, end string) {
	t.ops = append(t.ops, clientv3.OpDelete(t.s.prefix+from, t.s.until(end)))
	t.inline += 2*len(t.s.prefix) + len(from) + len(end)
}

// delete removes the keys from one up to another, with their chunks.
func (t *txn) delete(from, end string) {
	t.deleteRaw(from, end)
	t.deleteRaw(chunkArea+from, chunkArea+end)
}

// commit returns the revision of the write, or ErrStale.
func (t *txn) commit(ctx context.Context) (revision int64, err error) {
	if t.err != nil {
		return 0, t.err
	}
	if len(t.staged.chunks) > 0 {
		list := stagedArea + t.ring + "/" + rand.Text()
		defer func() {
			if err != nil {
				_ = t.s.discard(ctx, list, t.staged.prefixes) // or else DeleteAbandonedChunks will
			}
		}()
		if err := t.writeChunks(ctx, list); err != nil {
			return 0, err
		}
	}
	t.putRaw(pulseKey, t.pulse)
	return t.send(ctx, t.ops...)
}

// send makes one request under the transaction's compares. One that only
// deletes works on a full store.
func (t *txn) send(ctx context.Context, ops ...clientv3.Op) (int64, error) {
	puts := slices.ContainsFunc(ops, clientv3.Op.IsPut)
	if len(ops) > opsPerNest {
		var nests []clientv3.Op
		for nest := range slices.Chunk(ops, opsPerNest) {
			nests = append(nests, clientv3.OpTxn(nil, nest, nil))
		}
		ops = nests
	}
	var reply *clientv3.TxnResponse
	err := t.s.write(ctx, puts, func(ctx context.Context) (err error) {
		reply, err = t.s.etcd.Txn(ctx).If(t.compares...).Then(ops...).Commit()
		return err
	})
	if err != nil {
		return 0, err
	}
	if !reply.Succeeded {
		return 0, ErrStale
	}
	return reply.Header.Revision, nil
}

// apply commits, and returns once the mirror shows the write or what got in its way.
func (t *txn) apply(ctx context.Context) error {
	revision, err := t.commit(ctx)
	if errors.Is(err, ErrStale) {
		if err := t.s.catchUp(ctx); err != nil {
			return err
		}
	}
	if err != nil {
		return err
	}
	return t.s.mirror.await(ctx, revision)
}
