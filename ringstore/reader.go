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

// A range of keys is read in pages, each up to four times as long as the last.
const (
	usualFirstPage = 64
	maxPageKeys    = 2048
	maxPageBytes   = 8 << 20 // roughly
)

// get reads the newest value of a key, which is given without the prefix.
func (s *Store) get(ctx context.Context, key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	found, err := restarting(ctx, s, func(ctx context.Context) (*clientv3.GetResponse, error) {
		return s.etcd.Get(ctx, s.prefix+key, options...)
	})
	return found, explain(err)
}

// until makes a read or a delete a range that ends before this key.
func (s *Store) until(key string) clientv3.OpOption { return clientv3.WithRange(s.prefix + key) }

// reader reads etcd as it was at one revision, so that all its reads fit together.
type reader struct {
	s *Store
	// revision is zero until a new reader has made its first read.
	revision int64
}

// newReader returns a reader of the revision that is current at its first read.
func (s *Store) newReader() *reader { return &reader{s: s} }

func (s *Store) readerAt(revision int64) *reader { return &reader{s: s, revision: revision} }

func (r *reader) get(ctx context.Context, key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	found, err := r.s.get(ctx, key, append(options, clientv3.WithRev(r.revision))...)
	if err == nil && r.revision == 0 {
		r.revision = found.Header.Revision
	}
	return found, err
}

func (r *reader) keysWithPrefix(ctx context.Context, prefix string) iter.Seq2[*mvccpb.KeyValue, error] {
	return r.keys(ctx, prefix, prefixEnd(prefix), usualFirstPage)
}

// keys yields the keys from one up to another. firstPage is how many the first request asks for.
func (r *reader) keys(ctx context.Context, from, end string, firstPage int) iter.Seq2[*mvccpb.KeyValue, error] {
	return func(yield func(*mvccpb.KeyValue, error) bool) {
		limit := max(firstPage, 1)
		for {
			page, err := r.get(ctx, from, r.s.until(end), clientv3.WithLimit(int64(limit)))
			if err != nil {
				yield(nil, err)
				return
			}
			for _, kv := range page.Kvs {
				if !yield(kv, nil) {
					return
				}
			}
			if !page.More {
				return
			}
			from = keyAfter(r.s.withoutPrefix(page.Kvs[len(page.Kvs)-1].Key))
			limit = nextPageLength(page.Kvs)
		}
	}
}

// nextPageLength expects the next page's values to be as large as this one's.
func nextPageLength(page []*mvccpb.KeyValue) int {
	size := 0
	for _, kv := range page {
		size += len(kv.Value)
	}
	bytesPerKey := size/len(page) + 1
	return max(1, min(4*len(page), maxPageKeys, maxPageBytes/bytesPerKey))
}

// decode returns a key's value, from its chunks if it has any.
func decode[T any](ctx context.Context, r *reader, kv *mvccpb.KeyValue) (T, error) {
	value, _, err := decodeWithJSON[T](ctx, r, kv)
	return value, err
}

func decodeWithJSON[T any](ctx context.Context, r *reader, kv *mvccpb.KeyValue) (value T, data []byte, err error) {
	data, err = r.value(ctx, kv)
	if err != nil {
		return value, nil, err
	}
	if err := json.Unmarshal(data, &value); err != nil {
		return value, nil, r.undecodable(kv, err)
	}
	return value, data, nil
}

// undecodable adds to an error in a value where that value is stored.
func (r *reader) undecodable(kv *mvccpb.KeyValue, err error) error {
	if chunks, chunked := bytes.CutPrefix(kv.Value, []byte(chunkMark)); chunked {
		return fmt.Errorf("the chunks of etcd key %s, under %s%.500s, are damaged: %w", kv.Key, r.s.prefix, chunks, err)
	}
	return fmt.Errorf("etcd key %s is damaged: %w", kv.Key, err)
}

// scan yields the decoded values of what keys yields. It ends after an error.
func scan[T any](ctx context.Context, r *reader, from, end string, firstPage int) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for kv, err := range r.keys(ctx, from, end, firstPage) {
			var value T
			if err == nil {
				value, err = decode[T](ctx, r, kv)
			}
			if !yield(value, err) || err != nil {
				return
			}
		}
	}
}

// firstValue returns the value of the first key from one up to another.
func firstValue[T any](ctx context.Context, r *reader, from, end string) (T, bool, error) {
	for value, err := range scan[T](ctx, r, from, end, 1) {
		return value, err == nil, err
	}
	var none T
	return none, false, nil
}

// newestUpTo returns the value with the highest number up to n in a series that sorts newest first.
func newestUpTo[T any](ctx context.Context, r *reader, of series, n uint64) (value T, found bool, err error) {
	return firstValue[T](ctx, r, of.key(n), of.end())
}
