// Package archive reads and writes the framing of a backup file: its format
// version, its records and its checksum. It never looks inside a record.
//
//	ringward backup format 1
//	KIND NUMBER JSON
//	…
//	sha256 HEX
//
// The checksum covers every byte before its own line.
package archive

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"strconv"
	"strings"
)

// Format is the version of the framing and of the records.
const Format = 1

// MaxRecord is the most bytes that a line may have, which is above the largest ring's.
const MaxRecord = 512 << 20

const (
	magic   = "ringward backup format "
	trailer = "sha256 "
)

// Kind says what a record holds.
type Kind string

// The kinds. A Taken comes first. Each Ring is followed by its history.
const (
	Taken      Kind = "taken"
	Ring       Kind = "ring"
	Delta      Kind = "delta"
	Checkpoint Kind = "checkpoint"
	Entry      Kind = "entry"
	Ended      Kind = "ended"
)

// Record is one line of a backup.
type Record struct {
	Kind Kind
	// Number is an epoch or a change's id.
	Number uint64
	// JSON is compact. Read reuses its memory.
	JSON []byte
}

// Writer writes a backup, which is whole only once it is closed.
type Writer struct {
	to  io.Writer
	sum hash.Hash
	out *bufio.Writer
}

// NewWriter starts a backup.
func NewWriter(to io.Writer) *Writer {
	w := &Writer{to: to, sum: sha256.New()}
	w.out = bufio.NewWriterSize(io.MultiWriter(to, w.sum), 64<<10)
	fmt.Fprintf(w.out, "%s%d\n", magic, Format)
	return w
}

// Write adds a record.
func (w *Writer) Write(r Record) error {
	_, err := fmt.Fprintf(w.out, "%s %d %s\n", r.Kind, r.Number, r.JSON)
	return err
}

// Close writes the checksum.
func (w *Writer) Close() error {
	err := w.out.Flush()
	if err == nil {
		_, err = fmt.Fprintf(w.to, "%s%x\n", trailer, w.sum.Sum(nil))
	}
	return err
}

// ErrDamaged means that a file is not, to the byte, what was written.
var ErrDamaged = errors.New("the backup is cut short or has been altered")

// Read hands each record to take. Only its return without an error shows that
// they were sound.
func Read(from io.Reader, take func(Record) error) error {
	in, sum := bufio.NewReader(from), sha256.New()
	if err := readFormat(in, sum); err != nil {
		return err
	}
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, MaxRecord)
	lines.Split(wholeLines())
	for n := 2; lines.Scan(); n++ {
		line := lines.Bytes()
		if bytes.HasPrefix(line, []byte(trailer)) {
			return readTrailer(lines, fmt.Sprintf("%s%x\n", trailer, sum.Sum(nil)))
		}
		if !bytes.HasSuffix(line, []byte("\n")) {
			break
		}
		sum.Write(line)
		kind, rest, _ := bytes.Cut(line[:len(line)-1], []byte(" "))
		digits, data, _ := bytes.Cut(rest, []byte(" "))
		number, err := strconv.ParseUint(string(digits), 10, 64)
		if err != nil || !json.Valid(data) {
			return fmt.Errorf("%w: line %d is no record", ErrDamaged, n)
		}
		if err := take(Record{Kind(kind), number, data}); err != nil {
			return err
		}
	}
	return errors.Join(lines.Err(), errShort)
}

var errShort = fmt.Errorf("%w: it ends before its checksum", ErrDamaged)

// readTrailer requires the present line to be want, and the last.
func readTrailer(lines *bufio.Scanner, want string) error {
	switch line := lines.Text(); {
	case line+"\n" == want:
		return fmt.Errorf("%w: it is whole, but lacks its final newline: add one", ErrDamaged)
	case line != want && strings.HasPrefix(want, line):
		return errors.Join(lines.Err(), errShort)
	case line != want:
		return fmt.Errorf("%w: its checksum does not match", ErrDamaged)
	case lines.Scan():
		return fmt.Errorf("%w: it is whole, but goes on after its checksum: remove all after the line that starts with sha256", ErrDamaged)
	}
	return lines.Err()
}

func readFormat(in *bufio.Reader, sum hash.Hash) error {
	line, err := in.ReadSlice('\n')
	if err != nil && err != io.EOF && !errors.Is(err, bufio.ErrBufferFull) {
		return err
	}
	sum.Write(line)
	digits, marked := bytes.CutPrefix(line, []byte(magic))
	switch format, err := strconv.ParseUint(string(bytes.TrimSuffix(digits, []byte("\n"))), 10, 32); {
	case marked && err == nil && format != Format:
		return fmt.Errorf("the backup has format %d, and this version of Ringward reads format %d: use the version that wrote it, or a later one", format, Format)
	case marked && err == nil:
		return nil
	case bytes.Contains(line, []byte(magic)):
		return fmt.Errorf("%w: if it was saved or sent as text, get a byte-for-byte copy", ErrDamaged)
	}
	return errors.New("this is not a Ringward backup: name a file that ringward backup wrote, uncompressed")
}

// wholeLines is bufio.ScanLines that drops no byte, and searches none twice: a
// line of many megabytes comes from the network in small pieces.
func wholeLines() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		end := len(data)
		if i := bytes.IndexByte(data[searched:], '\n'); i >= 0 {
			end = searched + i + 1
		} else if !atEOF || end == 0 {
			searched = end
			return 0, nil, nil
		}
		searched = 0
		return end, data[:end], nil
	}
}
