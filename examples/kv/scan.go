package kv

import (
	"bytes"
	"context"

	bolt "go.etcd.io/bbolt"

	"github.com/ringward/ringward/ring"
)

// page is about batchBytes of records, copied out of a transaction.
type page struct {
	dbKeys [][]byte
	// records are their JSON, one after the other.
	records []byte
}

// scan calls visit with the records in the spans, a page at a time. No transaction
// is open during visit: one that waited for a slow peer would keep bbolt from
// growing its file, and so hold up all writes.
func (s *store) scan(ctx context.Context, spans ring.Spans, visit func(page) error) error {
	position := scanPosition{spans: spans}
	for len(position.spans) > 0 && ctx.Err() == nil {
		var p page
		err := s.db.View(func(tx *bolt.Tx) error {
			p = position.nextPage(tx.Bucket(bucket).Cursor())
			return nil
		})
		if err != nil {
			return err
		}
		if len(p.dbKeys) == 0 {
			continue
		}
		if err := visit(p); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// scanPosition is what a scan has yet to read.
type scanPosition struct {
	spans ring.Spans
	// resumeAt is set if the last page ended in the middle of spans[0].
	resumeAt []byte
}

func (s *scanPosition) nextPage(cursor *bolt.Cursor) page {
	var p page
	for len(s.spans) > 0 {
		span := s.spans[0]
		start := s.resumeAt
		if start == nil {
			start = dbKey(span.First, nil)
		}
		key, value := cursor.Seek(start)
		for key != nil && hashOf(key) <= span.Last {
			if len(p.records) >= batchBytes {
				s.resumeAt = bytes.Clone(key)
				return p
			}
			p.dbKeys = append(p.dbKeys, bytes.Clone(key))
			p.records = append(p.records, value...)
			key, value = cursor.Next()
		}
		s.spans = s.spans[1:]
		s.resumeAt = nil
	}
	return p
}
