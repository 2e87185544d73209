package archive

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// maxLine is the most bytes that a line may have, which is more than the largest ring takes.
const maxLine = 512 << 20

// ErrDamaged means that a file is not, to the byte, what was written.
var ErrDamaged = errors.New("the backup is cut short or has been altered")

var errShort = fmt.Errorf("%w: it ends before its checksum", ErrDamaged)

// Read hands each record to visit. The checksum comes last, so the records are
// known to be sound only once Read has returned without an error.
func Read(from io.Reader, visit func(Record) error) error {
	in := bufio.NewReader(from)
	// ReadSlice reads one buffer at most, so a huge file of another kind is refused at once.
	first, err := in.ReadSlice('\n')
	if err != nil && err != io.EOF && !errors.Is(err, bufio.ErrBufferFull) {
		return err
	}
	if err := checkFormatLine(first); err != nil {
		return err
	}
	sum := sha256.New()
	sum.Write(first)

	lines := bufio.NewScanner(in)
	lines.Buffer(nil, maxLine)
	lines.Split(splitWholeLines())
	for lineNumber := 2; lines.Scan(); lineNumber++ {
		line := lines.Bytes()
		if bytes.HasPrefix(line, []byte(checksumPrefix)) {
			return checkLastLine(lines, checksumLine(sum))
		}
		text, complete := bytes.CutSuffix(line, []byte("\n"))
		if !complete {
			break
		}
		sum.Write(line)
		record, ok := parseRecord(text)
		if !ok {
			return fmt.Errorf("%w: line %d is no record", ErrDamaged, lineNumber)
		}
		if err := visit(record); err != nil {
			return err
		}
	}
	return errors.Join(lines.Err(), errShort)
}

func checkFormatLine(line []byte) error {
	digits, hasPrefix := strings.CutPrefix(string(line), formatPrefix)
	format, err := strconv.ParseUint(strings.TrimSuffix(digits, "\n"), 10, 32)
	wellFormed := hasPrefix && err == nil
	switch {
	case wellFormed && format == Format:
		return nil
	case wellFormed:
		return fmt.Errorf("the backup has format %d, and this version of Ringward reads format %d: use the version that wrote it, or a later one", format, Format)
	case bytes.Contains(line, []byte(formatPrefix)):
		// A byte order mark or a carriage return was added, for example.
		return fmt.Errorf("%w: if it was saved or sent as text, get a byte-for-byte copy", ErrDamaged)
	}
	return errors.New("this is not a Ringward backup: name a file that ringward backup wrote, uncompressed")
}

func parseRecord(text []byte) (record Record, ok bool) {
	kind, rest, _ := bytes.Cut(text, []byte(" "))
	digits, data, _ := bytes.Cut(rest, []byte(" "))
	number, err := strconv.ParseUint(string(digits), 10, 64)
	return Record{Kind: Kind(kind), Number: number, JSON: data}, err == nil && json.Valid(data)
}

// checkLastLine requires the scanner's present line to be want, and nothing to follow it.
func checkLastLine(lines *bufio.Scanner, want string) error {
	line := lines.Text()
	if line != want {
		switch {
		case line+"\n" == want:
			return fmt.Errorf("%w: it is whole, but lacks its final newline: add one", ErrDamaged)
		case strings.HasPrefix(want, line):
			return errors.Join(lines.Err(), errShort)
		}
		return fmt.Errorf("%w: its checksum does not match", ErrDamaged)
	}
	if lines.Scan() {
		return fmt.Errorf("%w: it is whole, but goes on after its checksum: remove all after the line that starts with sha256", ErrDamaged)
	}
	return lines.Err()
}

// splitWholeLines differs from bufio.ScanLines in two ways. It keeps the line
// ends, which the checksum covers. And it searches no byte twice, since a line
// of many megabytes comes from the network in small pieces.
func splitWholeLines() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (advance int, line []byte, err error) {
		if i := bytes.IndexByte(data[searched:], '\n'); i >= 0 {
			end := searched + i + 1
			searched = 0
			return end, data[:end], nil
		}
		if atEOF && len(data) > 0 {
			searched = 0
			return len(data), data, nil
		}
		searched = len(data)
		return 0, nil, nil // read more
	}
}
