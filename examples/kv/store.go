package kv

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/ring"
)

// record is one version of a key. It is JSON on disk, in copies and in requests.
// A delete is a record too, or an older value on another replica would win.
type record struct {
	Hash    uint64      `json:"hash,string"`
	Key     []byte      `json:"key"`
	Stamp   guard.Stamp `json:"stamp"`
	Present bool        `json:"present"`
	Value   []byte      `json:"value"`
}

// place sorts records by hash, so that a range is one stretch of the file.
func place(hash uint64, key []byte) []byte {
	return append(binary.BigEndian.AppendUint64(nil, hash), key...)
}

// bucket holds all records. Its name is the file's format version.
var bucket = []byte("records-1")

// batchBytes bounds a transaction, and so the memory that a copy takes.
const batchBytes = 1 << 20

// store is a node.Store on bbolt.
type store struct{ db *bolt.DB }

func openStore(file string) (*store, error) {
	db, err := bolt.Open(file, 0o600, &bolt.Options{Timeout: time.Second})
	if err != nil {
		return nil, fmt.Errorf("cannot open %s, which only one node may use: %w", file, err)
	}
	db.MaxBatchDelay = time.Millisecond
	if err := db.Update(func(tx *bolt.Tx) error {
		if name, _ := tx.Cursor().First(); name != nil && !bytes.Equal(name, bucket) {
			return fmt.Errorf("%s has format %q, and this program reads %q", file, name, bucket)
		}
		_, err := tx.CreateBucketIfNotExists(bucket)
		return err
	}); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &store{db}, nil
}

// load returns the zero record for a key that was never written.
func load(tx *bolt.Tx, hash uint64, key []byte) (r record, err error) {
	if stored := tx.Bucket(bucket).Get(place(hash, key)); stored != nil {
		err = json.Unmarshal(stored, &r)
	}
	return r, err
}

func (s *store) get(hash uint64, key string) (r record, err error) {
	err = s.db.View(func(tx *bolt.Tx) error {
		r, err = load(tx, hash, []byte(key))
		return err
	})
	return r, err
}

// merge keeps each record whose stamp is higher than the stored one.
func (s *store) merge(records []record) error {
	if len(records) == 0 {
		return nil
	}
	return s.db.Batch(func(tx *bolt.Tx) error {
		for _, r := range records {
			have, err := load(tx, r.Hash, r.Key)
			if err == nil && r.Stamp.After(have.Stamp) {
				encoded, _ := json.Marshal(r)
				err = tx.Bucket(bucket).Put(place(r.Hash, r.Key), encoded)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// Import merges a copy, or a single write.
func (s *store) Import(ctx context.Context, from io.Reader) error {
	limited := &io.LimitedReader{R: from}
	decoder := json.NewDecoder(limited)
	var batch []record
	for merged := int64(0); ctx.Err() == nil; {
		var r record
		limited.N = maxRecord // a copy may have any length, but each record is held in memory
		err := decoder.Decode(&r)
		switch {
		case err != nil && limited.N == 0:
			return fmt.Errorf("a record is %w: it may have %d bytes", ErrTooLong, maxRecord)
		case errors.Is(err, io.EOF):
			return s.merge(batch)
		case err != nil:
			return err
		}
		if batch = append(batch, r); decoder.InputOffset()-merged >= batchBytes {
			if err := s.merge(batch); err != nil {
				return err
			}
			batch, merged = nil, decoder.InputOffset()
		}
	}
	return ctx.Err()
}

// Export writes the records in the spans.
func (s *store) Export(ctx context.Context, spans ring.Spans, w io.Writer) error {
	return s.scan(ctx, spans, func(_ [][]byte, records []byte) error {
		_, err := w.Write(records)
		return err
	})
}

// Delete removes the records in the spans.
func (s *store) Delete(ctx context.Context, spans ring.Spans) error {
	return s.scan(ctx, spans, func(places [][]byte, _ []byte) error {
		node.Progress(ctx)
		return s.db.Update(func(tx *bolt.Tx) error {
			for _, p := range places {
				if err := tx.Bucket(bucket).Delete(p); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

// scan hands over the records in the spans, a batch at a time. No transaction is
// open meanwhile: one that waited for a slow peer would keep the file from growing.
func (s *store) scan(ctx context.Context, spans ring.Spans, visit func(places [][]byte, records []byte) error) error {
	var resume []byte
	for len(spans) > 0 && ctx.Err() == nil {
		var places [][]byte
		var records []byte
		err := s.db.View(func(tx *bolt.Tx) error {
			cursor := tx.Bucket(bucket).Cursor()
			for ; len(spans) > 0; spans, resume = spans[1:], nil {
				if resume == nil {
					resume = place(spans[0].First, nil)
				}
				for p, r := cursor.Seek(resume); p != nil && binary.BigEndian.Uint64(p) <= spans[0].Last; p, r = cursor.Next() {
					if len(records) >= batchBytes {
						resume = bytes.Clone(p)
						return nil
					}
					places, records = append(places, bytes.Clone(p)), append(records, r...)
				}
			}
			return nil
		})
		if err == nil && len(places) > 0 {
			err = visit(places, records)
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}
