// Package gzipstream puts many gzip streams together from pieces that they share. Each
// piece is encoded once. So a stream needs no compressor, which would take most of a megabyte.
//
// A stream is one gzip member (RFC 1952), since many readers stop after the first or wait
// for the next. A reader gets all of a piece's text without waiting for the next piece.
package gzipstream

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"hash/crc32"
	"math"
	"slices"
)

// level leaves a ring's snapshot about 5% larger than the default level does, in a
// quarter of the time.
const level = 4

// Piece is a text, encoded for any number of streams.
type Piece struct {
	text, encoded []byte
	crc           uint32
}

// First compresses a text as the first piece of a stream. It keeps the text.
func First(text []byte) *Piece {
	var out bytes.Buffer
	// The level is valid and a buffer takes every write, so nothing here can fail.
	compressor, _ := gzip.NewWriterLevel(&out, level)
	_, _ = compressor.Write(text)
	_ = compressor.Flush() // unlike Close, it lets more blocks follow
	return &Piece{text: text, encoded: bytes.Clone(out.Bytes()), crc: crc32.ChecksumIEEE(text)}
}

// Later encodes a text as any other piece, without compressing it. It keeps the text.
func Later(text []byte) *Piece {
	const blockSize, headerSize = math.MaxUint16, 5
	encoded := make([]byte, 0, len(text)+(len(text)/blockSize+2)*headerSize)
	for block := range slices.Chunk(text, blockSize) {
		encoded = appendStored(encoded, notLast, block)
	}
	// Go's reader hands nothing over until it meets an empty block.
	return &Piece{text: text, encoded: appendStored(encoded, notLast, nil)}
}

// The first byte of a stored block says whether it is the stream's last.
const notLast, last byte = 0, 1

// appendStored appends one of deflate's stored blocks (RFC 1951, section 3.2.4).
func appendStored(out []byte, kind byte, block []byte) []byte {
	out = binary.LittleEndian.AppendUint16(append(out, kind), uint16(len(block)))
	out = binary.LittleEndian.AppendUint16(out, ^uint16(len(block)))
	return append(out, block...)
}

// Stream keeps what a stream's trailer says of all the text in it. Its methods return
// the bytes to send next, which must not be modified.
type Stream struct{ crc, size uint32 }

// Begin starts the stream with a piece from First.
func (s *Stream) Begin(p *Piece) []byte {
	s.crc, s.size = p.crc, uint32(len(p.text))
	return p.encoded
}

// Add goes on with a piece from Later.
func (s *Stream) Add(p *Piece) []byte {
	s.crc = crc32.Update(s.crc, crc32.IEEETable, p.text)
	s.size += uint32(len(p.text)) // the format counts modulo 2^32
	return p.encoded
}

// End ends the stream.
func (s *Stream) End() []byte {
	end := binary.LittleEndian.AppendUint32(appendStored(nil, last, nil), s.crc)
	return binary.LittleEndian.AppendUint32(end, s.size)
}
