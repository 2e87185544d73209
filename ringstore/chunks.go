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

const (
	chunkSize = 1 << 20
	// A value that starts with this, as no JSON does, names the chunks that hold it.
	chunkMark = "@"
)

// staged is what a transaction writes before it commits: chunks, and first of
// all a key that lists them. The commit needs that key and deletes it, so chunks
// that are still listed can be thrown away at any time.
type staged struct {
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

// writeChunks writes what is staged under the list at key.
func (t *txn) writeChunks(ctx context.Context, key string) error {
	list, _ := json.Marshal(t.staged.prefixes)
	if _, err := t.send(ctx, clientv3.OpPut(t.s.prefix+key, string(list))); err != nil {
		return err
	}
	t.when(present(t.s.prefix + key))
	t.deleteRaw(key, key+"\x00")
	for _, chunk := range t.staged.chunks {
		if _, err := t.send(ctx, chunk); err != nil {
			return err
		}
	}
	return nil
}

// discard deletes the chunks that a key lists, unless they have been committed.
func (s *Store) discard(ctx context.Context, key string, prefixes []string) error {
	t := s.begin("").when(present(s.prefix + key))
	t.deleteRaw(key, key+"\x00")
	for _, prefix := range prefixes {
		t.deleteRaw(prefix, after(prefix))
	}
	if _, err := t.send(ctx, t.ops...); !errors.Is(err, ErrStale) {
		return err
	}
	return nil
}

// DeleteAbandonedChunks deletes the chunks of writers that died before their commit. One that
// is still at work gets ErrStale.
func (s *Store) DeleteAbandonedChunks(ctx context.Context) error {
	for kv, err := range s.at(0).keys(ctx, stagedArea, after(stagedArea), 16) {
		if err == nil {
			err = s.discard(ctx, string(kv.Key[len(s.prefix):]), listedChunks(kv.Value))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// listedChunks decodes a list of staged chunks. A damaged one names none: its
// chunks then only take room, until their ring is deleted.
func listedChunks(list []byte) (prefixes []string) {
	if json.Unmarshal(list, &prefixes) != nil {
		return nil
	}
	return slices.DeleteFunc(prefixes, func(prefix string) bool { return !strings.HasPrefix(prefix, chunkArea) })
}

// value returns what a key holds, from its chunks if need be.
func (v *view) value(ctx context.Context, kv *mvccpb.KeyValue) (data []byte, err error) {
	chunks, chunked := bytes.CutPrefix(kv.Value, []byte(chunkMark))
	if !chunked {
		return kv.Value, nil
	}
	if !bytes.HasPrefix(chunks, []byte(chunkArea)) {
		return nil, fmt.Errorf("etcd key %s is damaged: it names no chunks", kv.Key)
	}
	for part, err := range v.keys(ctx, string(chunks), after(string(chunks)), pageBytes/chunkSize) {
		if err != nil {
			return nil, err
		}
		data = append(data, part.Value...)
	}
	return data, nil
}
