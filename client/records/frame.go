package records

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/purge"
)

// Copies, requests and answers are all streams: a header, frames, and an end frame.
// Only the end frame makes a stream complete. Every frame has the same parts, with
// its numbers big-endian:
//
//	kind (1 byte) | hash (8) | stamp (24) | key length (2) | value length (4) | key | value
//
// A reader refuses a kind or a format that it does not know, so a later version may add either.
const (
	magic  = "RWR"
	format = 1
	header = magic + string(rune(format))

	frameHead = 1 + 8 + 24 + 2 + 4
	maxFrame  = frameHead + MaxKey + MaxValue
)

type kind byte

const (
	// A record is a frame of one of these two kinds. Users store those, so they never change.
	valueFrame  kind = 1
	deleteFrame kind = 2
	endFrame    kind = 3
	// These say why a key was not served. The value is the error's text, and a refusal's
	// epoch stands in place of the hash.
	refusedFrame kind = 4
	unknownFrame kind = 5
	failedFrame  kind = 6
	// nextFrame has the position at which a scan goes on. The key stands in place of
	// the value, since it may be a byte longer than MaxKey.
	nextFrame kind = 7
	// floorFrame has, as the first two parts of its stamp, the floor for the rest of an answer.
	floorFrame kind = 8
)

var (
	errCutShort  = errors.New("the records are cut short")
	errPastEnd   = errors.New("bytes follow the end of the records")
	errNoRecords = errors.New("the bytes are not a stream of package records")
)

// frame is a Record's parts under any kind.
type frame struct {
	kind kind
	Record
}

func (k kind) isRecord() bool { return k == valueFrame || k == deleteFrame }

func errUnexpected(k kind) error {
	return fmt.Errorf("a frame of kind %d is out of place: the bytes are damaged, or come from a later version of Ringward", k)
}

// Append appends the record in a form that a Storage may keep, and that Parse reads
// in every later version. The key and the value must be within their limits.
func (r Record) Append(to []byte) []byte { return appendFrame(to, r.kind(), &r) }

func (r *Record) kind() kind {
	if r.Deleted {
		return deleteFrame
	}
	return valueFrame
}

// size is how many bytes Append adds.
func (r *Record) size() int { return frameHead + len(r.Key) + len(r.Value) }

// Parse reads what Record.Append wrote. The record shares its bytes with data. No
// data gives the zero Record, so a database's answer for a missing key needs no check.
func Parse(data []byte) (Record, error) {
	if len(data) == 0 {
		return Record{}, nil
	}
	size, err := frameSize(data)
	switch {
	case err != nil:
		return Record{}, err
	case size != len(data):
		return Record{}, fmt.Errorf("a stored record is damaged: it has %d bytes and should have %d", len(data), size)
	}
	f := parseFrame(data)
	if !f.kind.isRecord() {
		return Record{}, errUnexpected(f.kind)
	}
	return f.Record, nil
}

func appendFrame(to []byte, k kind, r *Record) []byte {
	start, size := len(to), r.size()
	to = slices.Grow(to, size)[:start+size]
	head := to[start:][:frameHead]
	head[0] = byte(k)
	binary.BigEndian.PutUint64(head[1:], r.Hash)
	*(*guard.Stamp)(head[9:]) = r.Stamp
	binary.BigEndian.PutUint16(head[33:], uint16(len(r.Key)))
	binary.BigEndian.PutUint32(head[35:], uint32(len(r.Value)))
	body := to[start+frameHead:]
	copy(body[copy(body, r.Key):], r.Value)
	return to
}

func appendEnd(to []byte) []byte { return appendFrame(to, endFrame, &Record{}) }

func appendNext(to []byte, at Position) []byte {
	return appendFrame(to, nextFrame, &Record{Position: Position{Hash: at.Hash}, Value: at.Key})
}

func nextIn(f frame) Position { return Position{Hash: f.Hash, Key: f.Value} }

func appendFloor(to []byte, floor purge.Floor) []byte {
	return appendFrame(to, floorFrame, &Record{Stamp: guard.NewStamp(floor.Advised, floor.Sealed, 0)})
}

func floorIn(f frame) purge.Floor {
	return purge.Floor{Advised: f.Stamp.Count(), Sealed: binary.BigEndian.Uint64(f.Stamp[8:])}
}

// frameSize returns the size of the frame that data starts with. That is frameHead if
// data is too short to tell.
func frameSize(data []byte) (int, error) {
	if len(data) < frameHead {
		return frameHead, nil
	}
	key, value := binary.BigEndian.Uint16(data[33:]), binary.BigEndian.Uint32(data[35:])
	if err := checkLengths(int(key), int(min(value, MaxValue+1))); err != nil {
		return 0, err
	}
	return frameHead + int(key) + int(value), nil
}

// parseFrame needs data to be exactly one frame.
func parseFrame(data []byte) (f frame) {
	f.kind = kind(data[0])
	f.setFrom(data)
	return f
}

// setFrom is parseFrame for loops over many records. To return a Record, and pass it on,
// takes longer than to parse it.
func (r *Record) setFrom(data []byte) {
	keyEnd := frameHead + int(binary.BigEndian.Uint16(data[33:]))
	r.Hash = binary.BigEndian.Uint64(data[1:])
	r.Stamp = guard.Stamp(data[9:])
	r.Deleted = kind(data[0]) == deleteFrame
	r.Key = data[frameHead:keyEnd:keyEnd]
	r.Value = data[keyEnd:len(data):len(data)]
}

// checkHeader returns what follows a stream's header.
func checkHeader(data []byte) (rest []byte, err error) {
	switch {
	case len(data) < len(header):
		return nil, errCutShort
	case string(data[:len(magic)]) != magic:
		return nil, errNoRecords
	case data[len(magic)] != format:
		return nil, fmt.Errorf("the records have format %d, and this version of Ringward reads format %d: upgrade it", data[len(magic)], format)
	}
	return data[len(header):], nil
}

// splitFrames calls take with the bytes of each whole frame in data, up to the end frame.
// It returns the start of a frame that data does not hold in full.
func splitFrames(data []byte, take func(whole []byte) error) (rest []byte, ended bool, err error) {
	for {
		size, err := frameSize(data)
		if err != nil || size > len(data) {
			return data, false, err
		}
		whole, isEnd := data[:size], kind(data[0]) == endFrame
		data = data[size:]
		switch {
		case isEnd && len(data) > 0:
			return nil, false, errPastEnd
		case isEnd:
			return nil, true, nil
		}
		if err := take(whole); err != nil {
			return nil, false, err
		}
	}
}

// parseStream returns the frames of a whole stream, which share their bytes with data.
func parseStream(data []byte, limit int) ([]frame, error) {
	rest, err := checkHeader(data)
	if err != nil {
		return nil, err
	}
	frames := make([]frame, 0, min(limit, len(rest)/frameHead))
	_, ended, err := splitFrames(rest, func(whole []byte) error {
		if len(frames) == limit {
			return fmt.Errorf("there are more than %d frames", limit)
		}
		frames = append(frames, parseFrame(whole))
		return nil
	})
	if err == nil && !ended {
		err = errCutShort
	}
	return frames, err
}

// The buffer of readBatches starts small, since most streams are a single write.
const (
	firstBuffer = 4 << 10
	maxBuffer   = 2 * MaxValue // more than maxFrame
)

// readBatches reads a stream of records of any length, and calls take with as many
// as fit in its buffer. They are good only until take returns.
func readBatches(from io.Reader, take func([]Record) error) error {
	buffer := make([]byte, 0, firstBuffer)
	var batch []Record
	collect := func(whole []byte) error {
		if k := kind(whole[0]); !k.isRecord() {
			return errUnexpected(k)
		}
		batch = append(batch, Record{})
		batch[len(batch)-1].setFrom(whole)
		return nil
	}
	for first := true; ; first = false {
		data, atEOF, err := fill(from, buffer)
		if err == nil && first {
			data, err = checkHeader(data)
		}
		if err != nil {
			return err
		}
		batch = batch[:0]
		rest, ended, err := splitFrames(data, collect)
		if err == nil && len(batch) > 0 {
			err = take(batch)
		}
		switch {
		case err != nil:
			return err
		case ended:
			return checkAtEOF(from)
		case atEOF:
			return errCutShort
		case cap(buffer) < maxBuffer:
			buffer = make([]byte, 0, min(8*cap(buffer), maxBuffer))
		}
		buffer = append(buffer[:0], rest...)
	}
}

func checkAtEOF(from io.Reader) error {
	extra, err := io.CopyN(io.Discard, from, 1)
	switch {
	case extra > 0:
		return errPastEnd
	case errors.Is(err, io.EOF):
		return nil
	}
	return err
}

// readAll is io.ReadAll with a guess of the length, which is believed only so far.
func readAll(from io.Reader, length int64) ([]byte, error) {
	buffer := bytes.NewBuffer(make([]byte, 0, min(max(length, 0), pageBytes)+bytes.MinRead))
	_, err := buffer.ReadFrom(from)
	return buffer.Bytes(), err
}

// fill reads until the buffer is at its capacity or the reader at its end.
func fill(from io.Reader, buffer []byte) (_ []byte, atEOF bool, err error) {
	for len(buffer) < cap(buffer) && err == nil {
		var n int
		n, err = from.Read(buffer[len(buffer):cap(buffer)])
		buffer = buffer[:len(buffer)+n]
	}
	if errors.Is(err, io.EOF) {
		return buffer, true, nil
	}
	return buffer, false, err
}
