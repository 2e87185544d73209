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
// A delete is stored as a record that is not Present. If it were simply removed,
// an older value on another replica would come back.
type record struct {
	Hash    uint64      `json:"hash,string"`
	Key     []byte      `json:"key"`
	Stamp   guard.Stamp `json:"stamp"`
	Present bool        `json:"present"`
	Value   []byte      `json:"value"`
}

func (r record) encode() []byte {
	encoded, _ := json.Marshal(r) // no field has a value that JSON cannot hold
	return encoded
}

// dbKey starts with the hash, so that the records of a range lie side by side.
func dbKey(hash uint64, key []byte) []byte {
	return append(binary.BigEndian.AppendUint64(nil, hash), key...)
}

func hashOf(dbKey []byte) uint64 { return binary.BigEndian.Uint64(dbKey) }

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
	err = db.Update(func(tx *bolt.Tx) error {
		format, _ := tx.Cursor().First()
		if format != nil && !bytes.Equal(format, bucket) {
			return fmt.Errorf("%s has format %q, and this program reads %q", file, format, bucket)
		}
		_, err := tx.CreateBucketIfNotExists(bucket)
		return err
	})
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &store{db: db}, nil
}

// load returns the zero record for a key that was never written.
func load(tx *bolt.Tx, hash uint64, key []byte) (record, error) {
	stored := tx.Bucket(bucket).Get(dbKey(hash, key))
	if stored == nil {
		return record{}, nil
	}
	var r record
	err := json.Unmarshal(stored, &r)
	return r, err
}

func (s *store) get(hash uint64, key string) (record, error) {
	var r record
	err := s.db.View(func(tx *bolt.Tx) (err error) {
		r, err = load(tx, hash, []byte(key))
		return err
	})
	return r, err
}

// keepIfNewer stores a record unless the stored one has a stamp at least as high.
func keepIfNewer(tx *bolt.Tx, r record) error {
	have, err := load(tx, r.Hash, r.Key)
	if err != nil {
		return err
	}
	if !r.Stamp.After(have.Stamp) {
		return nil
	}
	return tx.Bucket(bucket).Put(dbKey(r.Hash, r.Key), r.encode())
}

// merge stores records in one transaction, which concurrent merges may share.
func (s *store) merge(records []record) error {
	if len(records) == 0 {
		return nil
	}
	return s.db.Batch(func(tx *bolt.Tx) error {
		for _, r := range records {
			if err := keepIfNewer(tx, r); err != nil {
				return err
			}
		}
		return nil
	})
}

// Import merges what another node's Export wrote, or a single write.
func (s *store) Import(ctx context.Context, from io.Reader) error {
	limited := &io.LimitedReader{R: from}
	decoder := json.NewDecoder(limited)
	var batch []record
	var batchStart int64
	for ctx.Err() == nil {
		// A copy may have any length. The limit is on each record, which is held in memory.
		limited.N = maxRecord
		var r record
		err := decoder.Decode(&r)
		switch {
		case err != nil && limited.N == 0:
			return fmt.Errorf("a record is %w: it may have %d bytes", ErrTooLong, maxRecord)
		case errors.Is(err, io.EOF):
			return s.merge(batch)
		case err != nil:
			return err
		}

		batch = append(batch, r)
		if decoder.InputOffset()-batchStart >= batchBytes {
			if err := s.merge(batch); err != nil {
				return err
			}
			batch = nil
			batchStart = decoder.InputOffset()
		}
	}
	return ctx.Err()
}

// Export writes the records in the spans.
func (s *store) Export(ctx context.Context, spans ring.Spans, w io.Writer) error {
	return s.scan(ctx, spans, func(p page) error {
		_, err := w.Write(p.records)
		return err
	})
}

// Delete removes the records in the spans.
func (s *store) Delete(ctx context.Context, spans ring.Spans) error {
	return s.scan(ctx, spans, func(p page) error {
		node.Progress(ctx) // so that a long delete is not taken for one that is stuck
		return s.db.Update(func(tx *bolt.Tx) error {
			for _, key := range p.dbKeys {
				if err := tx.Bucket(bucket).Delete(key); err != nil {
					return err
				}
			}
			return nil
		})
	})
}
