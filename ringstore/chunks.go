package ringstore

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// A value that is too large for one request is stored in three steps:
//
//  1. A key under staged/ lists the chunks that are about to be written.
//  2. The chunks are written, each in a request of its own.
//  3. The commit stores their prefix in place of the value, and deletes the list.
//
// The commit requires the list to exist. So chunks that are still listed belong
// to no value, and can be deleted at any time together with their list.
const (
	chunkSize = 1 << 20
	// A value that starts with this, as no JSON does, goes on with the prefix of its chunks.
	chunkMark = "@"
)

// staged is the chunks that a transaction must write before it commits.
type staged struct {
	// prefixes has one for each value.
	prefixes []string
	chunks   []clientv3.Op
}

// stage returns the prefix of the chunks that will hold a key's value.
func (t *txn) stage(key string, data []byte) string {
	chunks := series{prefix: chunkArea + key + "/" + rand.Text() + "/"}
	t.staged.prefixes = append(t.staged.prefixes, chunks.prefix)
	for i, part := range slices.Collect(slices.Chunk(data, chunkSize)) {
		t.staged.chunks = append(t.staged.chunks, clientv3.OpPut(t.s.prefix+chunks.key(uint64(i)), string(part)))
	}
	return chunks.prefix
}

func chunkListPrefix(ring string) string { return stagedArea + ring + "/" }
func newChunkListKey(ring string) string { return chunkListPrefix(ring) + rand.Text() }

// writeChunks takes the first two steps, and prepares the transaction for the third.
func (t *txn) writeChunks(ctx context.Context, listKey string) error {
	list, _ := json.Marshal(t.staged.prefixes) // strings always encode
	if _, err := t.send(ctx, clientv3.OpPut(t.s.prefix+listKey, string(list))); err != nil {
		return err
	}
	t.when(present(t.s.prefix + listKey))
	t.deleteRaw(listKey, keyAfter(listKey))
	for _, chunk := range t.staged.chunks {
		if _, err := t.send(ctx, chunk); err != nil {
			return err
		}
	}
	return nil
}

// discardChunks deletes a list and its chunks, unless they have been committed.
func (s *Store) discardChunks(ctx context.Context, listKey string, prefixes []string) error {
	t := s.begin("").when(present(s.prefix + listKey))
	t.deleteRaw(listKey, keyAfter(listKey))
	for _, prefix := range prefixes {
		t.deleteRaw(prefix, prefixEnd(prefix))
	}
	_, err := t.send(ctx, t.ops...)
	if errors.Is(err, ErrStale) {
		return nil
	}
	return err
}

// DeleteAbandonedChunks deletes the chunks of writers that died before their
// commit. A writer that is still at work gets ErrStale.
func (s *Store) DeleteAbandonedChunks(ctx context.Context) error {
	for list, err := range s.newReader().keysWithPrefix(ctx, stagedArea) {
		if err != nil {
			return err
		}
		if err := s.discardChunks(ctx, s.withoutPrefix(list.Key), listedChunks(list.Value)); err != nil {
			return err
		}
	}
	return nil
}

// listedChunks decodes a list of staged chunks. A damaged one names none: its
// chunks then only take space, until their ring is deleted.
func listedChunks(list []byte) (prefixes []string) {
	if json.Unmarshal(list, &prefixes) != nil {
		return nil
	}
	return slices.DeleteFunc(prefixes, func(prefix string) bool { return !strings.HasPrefix(prefix, chunkArea) })
}

// value returns the JSON that a key holds, from its chunks if it has any.
func (r *reader) value(ctx context.Context, kv *mvccpb.KeyValue) ([]byte, error) {
	afterMark, chunked := bytes.CutPrefix(kv.Value, []byte(chunkMark))
	if !chunked {
		return kv.Value, nil
	}
	prefix := string(afterMark)
	if !strings.HasPrefix(prefix, chunkArea) {
		return nil, fmt.Errorf("etcd key %s is damaged: it names no chunks", kv.Key)
	}
	var parts [][]byte // appending to one value would copy it again and again
	for chunk, err := range r.keys(ctx, prefix, prefixEnd(prefix), maxPageBytes/chunkSize) {
		if err != nil {
			return nil, err
		}
		parts = append(parts, chunk.Value)
	}
	return slices.Concat(parts...), nil
}
