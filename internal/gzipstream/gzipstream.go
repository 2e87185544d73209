// Package gzipstream writes many gzip streams that have the same long beginning.
// The beginning is compressed once. What follows it in each stream is never
// compressed, so a stream needs no compressor, which would take most of a megabyte.
//
// A stream is one gzip member (RFC 1952), since many readers stop after the first
// or wait for the next. What follows the beginning is in deflate's stored blocks
// (RFC 1951, section 3.2.4).
package gzipstream

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"hash/crc32"
	"io"
	"math"
	"slices"
)

// level leaves a ring's snapshot about 5% larger than the default level does, in a
// quarter of the time.
const level = 4

// totals are what a stream's trailer says of all the text in it.
type totals struct{ crc, size uint32 }

func (t *totals) add(text []byte) {
	t.crc = crc32.Update(t.crc, crc32.IEEETable, text)
	t.size += uint32(len(text)) // the format counts modulo 2^32
}

// Beginning is the start of any number of streams.
type Beginning struct {
	compressed []byte
	totals     totals
}

// Compress makes a beginning of a text.
func Compress(text []byte) *Beginning {
	var out bytes.Buffer
	// The level is valid and a buffer takes every write, so nothing here can fail.
	compressor, _ := gzip.NewWriterLevel(&out, level)
	_, _ = compressor.Write(text)
	_ = compressor.Flush() // unlike Close, it lets more blocks follow
	b := &Beginning{compressed: bytes.Clone(out.Bytes())}
	b.totals.add(text)
	return b
}

// Bytes returns what each stream starts with. It must not be modified.
func (b *Beginning) Bytes() []byte { return b.compressed }

// Continue returns a writer for the rest of a stream, once out has been given Bytes.
func (b *Beginning) Continue(out io.Writer) *Writer { return &Writer{out: out, totals: b.totals} }

// Writer continues one stream. It holds nothing back.
type Writer struct {
	out    io.Writer
	totals totals
	// header is here so that a write allocates nothing.
	header [5]byte
}

// A stored block's first byte says whether it is the last. Its length follows, and
// then that length with every bit inverted.
var (
	emptyBlock     = []byte{0, 0, 0, 0xff, 0xff}
	lastEmptyBlock = []byte{1, 0, 0, 0xff, 0xff}
)

// Write adds text to the stream, so that a reader gets all of it without waiting for more.
func (w *Writer) Write(text []byte) (written int, err error) {
	for block := range slices.Chunk(text, math.MaxUint16) {
		binary.LittleEndian.PutUint16(w.header[1:], uint16(len(block)))
		binary.LittleEndian.PutUint16(w.header[3:], ^uint16(len(block)))
		if _, err := w.out.Write(w.header[:]); err != nil {
			return written, err
		}
		if _, err := w.out.Write(block); err != nil {
			return written, err
		}
		w.totals.add(block)
		written += len(block)
	}
	_, err = w.out.Write(emptyBlock) // Go's reader hands nothing over until it meets one
	return written, err
}

// Close ends the stream. It does not close what the stream is written to.
func (w *Writer) Close() error {
	end := binary.LittleEndian.AppendUint32(slices.Clone(lastEmptyBlock), w.totals.crc)
	_, err := w.out.Write(binary.LittleEndian.AppendUint32(end, w.totals.size))
	return err
}
