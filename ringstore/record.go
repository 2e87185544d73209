package ringstore

import (
	"encoding/json"
	"slices"
	"sync"

	"github.com/ringward/ringward/internal/gzipstream"
	"github.com/ringward/ringward/ring"
)

// Record is an epoch in its stored encoding, which all watchers share. Records
// form a chain that each watcher follows at its own pace.
type Record struct {
	Epoch, Checksum uint64
	// Whole says that the record holds the whole ring, and not a delta from the epoch before.
	Whole bool
	// Done is closed once Next is known.
	Done chan struct{}
	// Next is nil if the chain ends: the ring was deleted, or had to be read from scratch.
	Next *Record

	// size is that of a delta's JSON.
	size   int
	json   func() []byte
	once   sync.Once
	framed []byte

	gzipOnce sync.Once
	gzipped  *gzipstream.Piece
}

// Framed returns the record's JSON as frame wraps it. Only the first call runs frame.
func (r *Record) Framed(frame func(r *Record, json []byte) []byte) []byte {
	r.once.Do(func() {
		r.framed = frame(r, r.json())
		r.json = nil // frees what it refers to
	})
	return r.framed
}

// Gzipped returns what Framed does, as a piece of a gzip stream. Only the first call
// encodes it. A delta is not compressed, since every watcher would wait for that.
func (r *Record) Gzipped(frame func(r *Record, json []byte) []byte) *gzipstream.Piece {
	r.gzipOnce.Do(func() {
		if r.Whole {
			r.gzipped = gzipstream.First(r.Framed(frame))
		} else {
			r.gzipped = gzipstream.Later(r.Framed(frame))
		}
	})
	return r.gzipped
}

func deltaRecord(r *ring.Ring, data []byte) *Record {
	return &Record{
		Epoch:    r.Epoch(),
		Checksum: r.Checksum(),
		Done:     make(chan struct{}),
		size:     len(data),
		json:     func() []byte { return data },
	}
}

// wholeRecord encodes the ring only if a watcher asks for it.
func wholeRecord(r *ring.Ring) *Record {
	encode := func() []byte {
		data, _ := json.Marshal(r.Snapshot()) // a ring holds no value that JSON cannot
		return data
	}
	return &Record{Epoch: r.Epoch(), Checksum: r.Checksum(), Whole: true, json: encode}
}

// appendRecent returns a new list with one more record, and without those that
// are too old to be worth resuming from.
func appendRecent(recent []*Record, newest *Record) []*Record {
	const maxRecords, maxBytes = 256, 1 << 20
	kept, keptBytes := 0, 0
	for _, record := range slices.Backward(recent) {
		if kept >= maxRecords || keptBytes >= maxBytes {
			break
		}
		kept++
		keptBytes += record.size
	}
	return append(slices.Clip(recent[len(recent)-kept:]), newest)
}
