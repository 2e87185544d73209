package repair

import (
	"github.com/cespare/xxhash/v2"

	"github.com/ringward/ringward/ring"
)

// Digest stands for what a replica holds in some spans. The zero Digest stands for nothing.
type Digest struct {
	// Sum is equal only for equal records.
	Sum   uint64
	Bytes uint64
	// Unordered is also equal when the same bytes were exported in another order. That
	// is too weak to spare a copy: two keys could have swapped their values.
	Unordered uint32
}

// looksReordered reports whether two digests seem to stand for the same records.
func (d Digest) looksReordered(other Digest) bool {
	return d.Bytes == other.Bytes && d.Unordered == other.Unordered
}

// byteWeights gives each value of a byte a number that looks random.
var byteWeights = func() (weights [256]uint32) {
	for i := range weights {
		weights[i] = uint32(xxhash.Sum64([]byte{byte(i)}))
	}
	return weights
}()

// ExportDigester makes a digest of an export, whatever its format.
type ExportDigester struct {
	sum    *xxhash.Digest
	digest Digest
}

// NewExportDigester returns a digester of no bytes.
func NewExportDigester() *ExportDigester { return &ExportDigester{sum: xxhash.New()} }

func (e *ExportDigester) Write(p []byte) (int, error) {
	unordered := e.digest.Unordered
	for _, b := range p {
		unordered += byteWeights[b]
	}
	e.digest.Unordered = unordered
	e.digest.Bytes += uint64(len(p))
	return e.sum.Write(p)
}

// Digest returns the digest of what has been written.
func (e *ExportDigester) Digest() Digest {
	if e.digest.Bytes > 0 {
		e.digest.Sum = e.sum.Sum64()
	}
	return e.digest
}

// AddSpan adds a store's own digest of one more span. The span's place counts too,
// or the same change in two spans could cancel out.
func (d *Digest) AddSpan(s ring.Span, sum, bytes uint64) {
	if sum == 0 && bytes == 0 {
		return
	}
	d.Sum += hashNumbers(s.First, sum)
	d.Bytes += bytes
	d.Unordered = uint32(d.Sum)
}
