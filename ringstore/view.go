package ringstore

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"iter"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// Reads come in pages that grow up to about this size.
const (
	pageKeys  = 2048
	pageBytes = 8 << 20
)

// view reads etcd as it was at one revision.
type view struct {
	s        *Store
	revision int64
}

// at returns the view of a revision, or with zero of that of its first read.
func (s *Store) at(revision int64) *view { return &view{s, revision} }

func (v *view) get(ctx context.Context, key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	found, err := v.s.get(ctx, key, append(options, clientv3.WithRev(v.revision))...)
	if err == nil && v.revision == 0 {
		v.revision = found.Header.Revision
	}
	return found, err
}

// keys yields the keys from one up to another. first is the size of the first page.
func (v *view) keys(ctx context.Context, from, end string, first int) iter.Seq2[*mvccpb.KeyValue, error] {
	return func(yield func(*mvccpb.KeyValue, error) bool) {
		for page := max(first, 1); ; {
			found, err := v.get(ctx, from, v.s.until(end), clientv3.WithLimit(int64(page)))
			if err != nil {
				yield(nil, err)
				return
			}
			size := 1
			for _, kv := range found.Kvs {
				if size += len(kv.Value); !yield(kv, nil) {
					return
				}
			}
			if !found.More {
				return
			}
			from = string(found.Kvs[len(found.Kvs)-1].Key[len(v.s.prefix):]) + "\x00"
			page = max(1, min(4*page, pageKeys, pageBytes/(size/page+1)))
		}
	}
}

// decode reads a key's value.
func decode[T any](ctx context.Context, v *view, kv *mvccpb.KeyValue) (value T, data []byte, err error) {
	if data, err = v.value(ctx, kv); err != nil {
		return value, nil, err
	}
	if err := json.Unmarshal(data, &value); err != nil {
		return value, nil, v.undecodable(kv, err)
	}
	return value, data, nil
}

// undecodable names where a value that is not what it should be is stored.
func (v *view) undecodable(kv *mvccpb.KeyValue, err error) error {
	if chunks, chunked := bytes.CutPrefix(kv.Value, []byte(chunkMark)); chunked {
		return fmt.Errorf("the chunks of etcd key %s, under %s%.500s, are damaged: %w", kv.Key, v.s.prefix, chunks, err)
	}
	return fmt.Errorf("etcd key %s is damaged: %w", kv.Key, err)
}

// scan yields the values of what keys yields.
func scan[T any](ctx context.Context, v *view, from, end string, first int) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for kv, err := range v.keys(ctx, from, end, first) {
			var value T
			if err == nil {
				value, _, err = decode[T](ctx, v, kv)
			}
			if !yield(value, err) || err != nil {
				return
			}
		}
	}
}

// newest returns the value with the highest number up to n in a series that sorts newest first.
func newest[T any](ctx context.Context, v *view, of series, n uint64) (value T, found bool, err error) {
	for value, err = range scan[T](ctx, v, of.key(n), of.end(), 1) {
		return value, err == nil, err
	}
	return value, false, nil
}
