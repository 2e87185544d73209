package repair

import (
	"encoding/binary"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/ring"
)

// Write is what replicas tell each other of a write that they have stored.
type Write struct {
	Hash uint64
	// Mark stands for the hash and the stamp. It is zero if the stamp is not known.
	Mark uint64
}

func hashNumbers(numbers ...uint64) uint64 {
	data := make([]byte, 0, 32)
	for _, n := range numbers {
		data = binary.LittleEndian.AppendUint64(data, n)
	}
	return xxhash.Sum64(data)
}

// SpansOf returns the hashes of some writes.
func SpansOf(writes []Write) (spans ring.Spans) {
	for _, w := range writes {
		spans = append(spans, ring.Span{First: w.Hash, Last: w.Hash})
	}
	return spans.Union(nil)
}

// Logged is a write as the guard saw it. Its mark is worked out later, off the request's path.
type Logged struct {
	hash  uint64
	stamp guard.Stamp
}

// Write returns the write with its mark.
func (l *Logged) Write() Write {
	if l.stamp.IsZero() {
		return Write{Hash: l.hash}
	}
	return Write{Hash: l.hash, Mark: hashNumbers(l.hash, xxhash.Sum64(l.stamp[:])) | 1}
}

// Log carries writes from the goroutines that serve them to the one that calls Take.
type Log struct {
	mu            sync.Mutex
	writes, spare []Logged
	overflowed    bool
}

// NewLog returns a log with room for that many writes.
func NewLog(size int) *Log {
	return &Log{writes: make([]Logged, 0, size), spare: make([]Logged, 0, size)}
}

// Add never allocates. It reports whether it is time to call Take.
func (l *Log) Add(hash uint64, stamp *guard.Stamp) (filling bool) {
	l.mu.Lock()
	count := len(l.writes)
	if count < cap(l.writes) {
		l.writes = append(l.writes, Logged{hash, *stamp})
	} else {
		l.overflowed = true
	}
	filling = count == cap(l.writes)/8
	l.mu.Unlock()
	return filling
}

// Take empties the log. The writes are good until the next call. If it has overflowed,
// others are missing from them.
func (l *Log) Take() (writes []Logged, overflowed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	writes, overflowed = l.writes, l.overflowed
	l.writes, l.spare, l.overflowed = l.spare[:0], l.writes, false
	return writes, overflowed
}

// Recent remembers the marks of a replica's own latest writes, in a fixed table. A later
// write may push an earlier one out, which only costs a comparison of that hash.
type Recent struct{ slots []uint64 }

// slotsPerBucket marks share a cache line. With so many, few are pushed out early.
const slotsPerBucket = 8

// NewRecent returns a table with room for about that many writes.
func NewRecent(size int) Recent {
	return Recent{make([]uint64, max(size/slotsPerBucket, 1)*slotsPerBucket)}
}

func (r Recent) bucket(w Write) []uint64 {
	return r.slots[ring.Partition(w.Mark, len(r.slots)/slotsPerBucket)*slotsPerBucket:][:slotsPerBucket]
}

// Add remembers a write.
func (r Recent) Add(w Write) {
	bucket := r.bucket(w)
	copy(bucket[1:], bucket)
	bucket[0] = w.Mark
}

// Has reports whether the replica is known to have stored a write.
func (r Recent) Has(w Write) bool { return w.Mark != 0 && slices.Contains(r.bucket(w), w.Mark) }
