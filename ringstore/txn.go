package ringstore

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// ErrStale means that a write was based on a snapshot that is out of date.
// Nothing was written, and the mirror has caught up.
var ErrStale = errors.New("the ring changed meanwhile")

// By default etcd takes 1.5 MiB and 128 operations in a request. A nested
// transaction may have as many operations as its parent leaves unused.
const (
	inlineBudget = 768 << 10
	chunkSize    = 1 << 20
	opsPerNest   = 64
	// A value that starts with this, as no JSON does, names the chunks that hold it.
	chunkMark = "@"
)

// txn is one atomic write. Values that do not fit in it are first written in
// chunks, which nobody reads until the commit names them.
type txn struct {
	s        *Store
	ring     string
	compares []clientv3.Cmp
	ops      []clientv3.Op
	chunks   []clientv3.Op
	inline   int
	err      error
}

func (s *Store) begin(ring string) *txn { return &txn{s: s, ring: ring} }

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
	if t.inline+len(data) <= inlineBudget || len(data) < 256 {
		t.putRaw(key, string(data), options...)
		return len(data), ""
	}
	chunks = chunkArea + key + "/" + rand.Text() + "/"
	for i := 0; i*chunkSize < len(data); i++ {
		part := data[i*chunkSize : min(len(data), (i+1)*chunkSize)]
		t.chunks = append(t.chunks, clientv3.OpPut(t.s.prefix+series{prefix: chunks}.key(uint64(i)), string(part)))
	}
	t.putRaw(key, chunkMark+chunks, options...)
	return len(data), chunks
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
func (t *txn) commit(ctx context.Context) (int64, error) {
	if t.err != nil {
		return 0, t.err
	}
	for _, chunk := range t.chunks {
		if _, err := t.send(ctx, chunk); err != nil {
			return 0, err
		}
	}
	t.putRaw(pulseKey, "")
	if len(t.ops) <= opsPerNest {
		return t.send(ctx, t.ops...)
	}
	var nests []clientv3.Op
	for ops := range slices.Chunk(t.ops, opsPerNest) {
		nests = append(nests, clientv3.OpTxn(nil, ops, nil))
	}
	return t.send(ctx, nests...)
}

func (t *txn) send(ctx context.Context, ops ...clientv3.Op) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	reply, err := t.s.etcd.Txn(ctx).If(t.compares...).Then(ops...).Commit()
	if err != nil {
		return 0, explain(err)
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

// value returns what a key holds, from its chunks if need be.
func (s *Store) value(ctx context.Context, kv *mvccpb.KeyValue, revision int64) ([]byte, error) {
	chunks, chunked := bytes.CutPrefix(kv.Value, []byte(chunkMark))
	if !chunked {
		return kv.Value, nil
	}
	found, err := s.get(ctx, string(chunks), clientv3.WithPrefix(), clientv3.WithRev(revision))
	if err != nil {
		return nil, err
	}
	var data []byte
	for _, part := range found.Kvs {
		data = append(data, part.Value...)
	}
	return data, nil
}

// decode reads the value that a key held at a revision.
func decode[T any](ctx context.Context, s *Store, kv *mvccpb.KeyValue, revision int64) (value T, data []byte, err error) {
	if data, err = s.value(ctx, kv, revision); err != nil {
		return value, nil, err
	}
	if err := json.Unmarshal(data, &value); err != nil {
		return value, nil, fmt.Errorf("etcd key %s is damaged: %w", kv.Key, err)
	}
	return value, data, nil
}
