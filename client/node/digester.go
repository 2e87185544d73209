package node

import (
	"context"

	"github.com/cespare/xxhash/v2"

	"github.com/ringward/ringward/ring"
)

// Digester is what a Store may also implement, to say how replicas compare it.
// Without it they compare the bytes that Export writes. That is just as correct, but
// where equal records export as different bytes, as from a map, all of them are sent.
type Digester interface {
	// Digest returns one digest for each span. The spans are sorted and do not overlap,
	// but they may touch, and there may be thousands. A digest covers what Export
	// would write: each record's key, stamp and value, deletes included. Like Export it
	// need not be a snapshot, and must miss no write that finished before the call.
	Digest(ctx context.Context, spans []ring.Span) ([]Digest, error)
}

// Digest stands for a set of records. The zero Digest stands for none.
type Digest struct {
	// Sum is the same on replicas that have the same records, and otherwise differs.
	Sum uint64
	// Bytes is about how much Export would write for them. Replicas that have the
	// same records must give the same number.
	Bytes uint64
}

// Add counts one record, given as bytes that are the same on every replica and that
// include its key, stamp and value. Records may be added in any order.
func (d *Digest) Add(record []byte) {
	d.Sum += xxhash.Sum64(record)
	d.Bytes += uint64(len(record))
}
