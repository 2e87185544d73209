package kv

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/ringward/ringward/client/records"
	"github.com/ringward/ringward/ring"
)

// The name of a file's first bucket is its format. In format 1 that is recordsBucket,
// and every record is JSON. Format 2 adds an empty bucket that sorts before it, and
// records as Record.Append writes them. So a file of format 1 opens without being rewritten.
var (
	formatBucket  = []byte("format-2")
	recordsBucket = []byte("records-1")
)

// storage is a records.Storage on bbolt.
type storage struct{ db *bolt.DB }

func openStorage(file string) (storage, error) {
	db, err := bolt.Open(file, 0o600, &bolt.Options{Timeout: time.Second})
	if err != nil {
		return storage{}, fmt.Errorf("cannot open %s, which only one node may use: %w", file, err)
	}
	db.MaxBatchDelay = time.Millisecond
	err = db.Update(func(tx *bolt.Tx) error {
		format, _ := tx.Cursor().First()
		known := format == nil || bytes.Equal(format, recordsBucket) || bytes.Equal(format, formatBucket)
		if !known {
			return fmt.Errorf("%s has format %q, and this program reads %q and %q", file, format, recordsBucket, formatBucket)
		}
		_, formatErr := tx.CreateBucketIfNotExists(formatBucket)
		_, recordsErr := tx.CreateBucketIfNotExists(recordsBucket)
		return errors.Join(formatErr, recordsErr)
	})
	if err != nil {
		return storage{}, errors.Join(err, db.Close())
	}
	return storage{db: db}, nil
}

// parse returns the zero Record for no bytes.
func parse(stored []byte) (records.Record, error) {
	if bytes.HasPrefix(stored, []byte("{")) {
		return parseJSON(stored)
	}
	return records.Parse(stored)
}

func (s storage) Get(_ context.Context, at records.Position) (records.Record, error) {
	var stored []byte
	err := s.db.View(func(tx *bolt.Tx) error {
		stored = bytes.Clone(tx.Bucket(recordsBucket).Get(at.SortKey()))
		return nil
	})
	if err != nil {
		return records.Record{}, err
	}
	return parse(stored)
}

// manyRecords is a batch so large that it is taken for part of a copy.
const manyRecords = 256

// encodeBuffers spare a copy the garbage of all its bytes.
var encodeBuffers = sync.Pool{New: func() any { return new([]byte) }}

// Merge uses one transaction, which concurrent merges may share. Only one of those runs
// at a time, so the records are encoded before it.
func (s storage) Merge(_ context.Context, batch []records.Record) error {
	buffer := encodeBuffers.Get().(*[]byte)
	defer encodeBuffers.Put(buffer)
	*buffer = (*buffer)[:0]
	keys, encoded := make([][]byte, len(batch)), make([][]byte, len(batch))
	for i, r := range batch {
		start := len(*buffer)
		*buffer = r.Append(*buffer)
		keys[i], encoded[i] = r.SortKey(), (*buffer)[start:]
	}
	return s.db.Batch(func(tx *bolt.Tx) error {
		bucket := tx.Bucket(recordsBucket)
		if len(batch) >= manyRecords {
			bucket.FillPercent = 0.9 // a copy comes in order, and would leave every page half empty
		}
		for i, r := range batch {
			have, err := parse(bucket.Get(keys[i]))
			if err == nil && r.Stamp.After(have.Stamp) {
				err = bucket.Put(keys[i], encoded[i])
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (s storage) Scan(_ context.Context, from records.Position, last uint64, visit func(records.Record) bool) error {
	return s.db.View(func(tx *bolt.Tx) error {
		cursor := tx.Bucket(recordsBucket).Cursor()
		key, stored := cursor.Seek(from.SortKey())
		for isWithin(key, last) {
			r, err := parse(stored)
			if err != nil || !visit(r) {
				return err
			}
			key, stored = cursor.Next()
		}
		return nil
	})
}

func (s storage) Drop(_ context.Context, spans ring.Spans) error {
	tx, err := s.db.Begin(true)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it fails only after Commit
	cursor := tx.Bucket(recordsBucket).Cursor()
	found := false
	for _, span := range spans {
		key, _ := cursor.Seek(records.Position{Hash: span.First}.SortKey())
		for isWithin(key, span.Last) {
			found = true
			if err := cursor.Delete(); err != nil {
				return err
			}
			key, _ = cursor.Seek(key) // after a Delete, Next may skip a key
		}
	}
	if !found {
		return nil // as before most copies; a commit would wait for the disk all the same
	}
	return tx.Commit()
}

// Remove lets a purge take a delete that shares its hash with a value.
func (s storage) Remove(_ context.Context, positions []records.Position) error {
	return s.db.Update(func(tx *bolt.Tx) error {
		for _, at := range positions {
			if err := tx.Bucket(recordsBucket).Delete(at.SortKey()); err != nil {
				return err
			}
		}
		return nil
	})
}

// isWithin reports whether a cursor has found a key, and its hash is at most last.
func isWithin(key []byte, last uint64) bool { return key != nil && records.HashOf(key) <= last }
