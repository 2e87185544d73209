package records

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/ring"
)

// pageBytes is about how much one Storage.Scan reads.
const pageBytes = 256 << 10

// Store is the node.Store on a Storage. Start makes one, so it is needed only with
// a server of your own: give it to node.Start, and serve its Handler.
type Store struct {
	Storage Storage
	// Earlier is as in Config.
	Earlier *Earlier
}

var _ node.Digester = Store{}

// Export writes the records in the spans as one stream.
func (s Store) Export(ctx context.Context, spans ring.Spans, w io.Writer) error {
	if s.Earlier != nil && isForEarlierNode(ctx) {
		return s.export(ctx, spans, w, s.Earlier)
	}
	if _, err := io.WriteString(w, header); err != nil {
		return err
	}
	if err := s.export(ctx, spans, w, nil); err != nil {
		return err
	}
	_, err := w.Write(appendEnd(nil))
	return err
}

// export writes between scans, never in one. A transaction that waited for a slow peer
// would hold up the storage's writes. earlier is nil for this package's frames.
func (s Store) export(ctx context.Context, spans ring.Spans, w io.Writer, earlier *Earlier) error {
	var page []byte
	add := func(r Record) { page = appendFrame(page, r.kind(), &r) }
	if earlier != nil {
		add = func(r Record) { page = earlier.Append(r, page) }
	}
	for _, span := range spans {
		for c := newCursor(span); !c.done; {
			page = page[:0]
			if err := c.advance(ctx, s.Storage, pageBytes, add); err != nil {
				return err
			}
			if _, err := w.Write(page); err != nil {
				return err
			}
		}
	}
	return nil
}

// Import merges a stream, in batches of up to two megabytes.
func (s Store) Import(ctx context.Context, from io.Reader) error {
	merge := func(batch []Record) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return s.Storage.Merge(ctx, batch)
	}
	if s.Earlier != nil {
		return s.Earlier.readEither(from, merge)
	}
	return readBatches(from, merge)
}

// Delete drops the spans in pieces. A piece starts small, and is then sized to take
// the storage between quickDrop and slowDrop, whatever the amount of data.
const (
	firstPiece = math.MaxUint64 >> 10
	quickDrop  = 50 * time.Millisecond
	slowDrop   = 500 * time.Millisecond
)

// Delete removes the records in the spans.
func (s Store) Delete(ctx context.Context, spans ring.Spans) error {
	for width := uint64(firstPiece); len(spans) > 0; {
		if err := ctx.Err(); err != nil {
			return err
		}
		var piece ring.Spans
		piece, spans = cutAfter(spans, width)
		began := time.Now()
		if err := s.Storage.Drop(ctx, piece); err != nil {
			return err
		}
		node.Progress(ctx)
		took := time.Since(began)
		if took > slowDrop {
			// A storage may be slow for every call, so there is a limit to their number.
			width = max(width/2, firstPiece)
		} else if took < quickDrop {
			width = min(width, math.MaxUint64/4) * 4
		}
	}
	return nil
}

// cutAfter returns the first width hashes of some spans, and the rest.
func cutAfter(spans ring.Spans, width uint64) (first, rest ring.Spans) {
	for i, span := range spans {
		if span.Last-span.First >= width {
			cut := span.First + width
			first = append(first, ring.Span{First: span.First, Last: cut - 1})
			return first, append(ring.Spans{{First: cut, Last: span.Last}}, spans[i+1:]...)
		}
		first = append(first, span)
		width -= span.Last - span.First + 1
		if width == 0 {
			return first, spans[i+1:]
		}
	}
	return first, nil
}

// Digest sums up the records in each span, values included, so that a replica whose
// value is damaged differs from the others.
func (s Store) Digest(ctx context.Context, spans []ring.Span) ([]node.Digest, error) {
	digests := make([]node.Digest, len(spans))
	var encoded []byte
	for i, span := range spans {
		add := func(r Record) {
			encoded = r.Append(encoded[:0])
			digests[i].Add(encoded)
		}
		for c := newCursor(span); !c.done; {
			if err := c.advance(ctx, s.Storage, pageBytes, add); err != nil {
				return nil, err
			}
			node.Progress(ctx)
		}
	}
	return digests, nil
}

// cursor reads a span of a Storage a page at a time.
type cursor struct {
	// next is the lowest position that has not been read.
	next Position
	last uint64
	done bool
}

func newCursor(span ring.Span) cursor {
	return cursor{next: Position{Hash: span.First}, last: span.Last}
}

var errOutOfOrder = errors.New("the storage's Scan must give only the records that were asked for, by hash and then by key")

// advance gives add the next records until they pass a number of bytes.
func (c *cursor) advance(ctx context.Context, storage Storage, limit int, add func(Record)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	from := c.next
	c.next.Key = append([]byte(nil), from.Key...) // the storage may be reading from.Key
	var size int
	var fault error
	err := storage.Scan(ctx, from, c.last, func(r Record) bool {
		fault = c.check(&r, fault)
		if fault != nil {
			return false
		}
		add(r)
		size += r.size()
		// No key lies between a key and the same with a zero byte added.
		c.next.Hash = r.Hash
		c.next.Key = append(append(c.next.Key[:0], r.Key...), 0)
		return size < limit
	})
	c.done = size < limit
	return errors.Join(err, fault)
}

// check keeps a storage's fault from turning into a copy that silently lacks records.
func (c *cursor) check(r *Record, earlierFault error) error {
	switch {
	case earlierFault != nil:
		return earlierFault
	case r.Hash > c.last || r.Hash <= c.next.Hash && r.Compare(c.next) < 0:
		return fmt.Errorf("%w, but it gave key %.40q with hash %d", errOutOfOrder, r.Key, r.Hash)
	}
	return checkLengths(len(r.Key), len(r.Value))
}
