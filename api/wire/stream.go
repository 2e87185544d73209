package wire

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/ringward/ringward/ring"
)

// KeepAlive is the longest that a healthy watch stream stays silent.
const KeepAlive = 5 * time.Second

// maxEvent is above the snapshot of the largest ring that the limits allow.
const maxEvent = 256 << 20

// ReadStream reads a watch stream until it ends or each fails. It calls each
// with every snapshot and delta, and with nil for every keep-alive. An event
// that the stream's end cuts short is not delivered.
func ReadStream(stream io.Reader, each func(*ring.Delta) error) error {
	return ReadStreamWithNotices(stream, each, func(string) {})
}

// noticeComment begins a keep-alive that carries a Notice.
const noticeComment = ": " + NoticeName + " "

// KeepAliveWith returns a keep-alive that carries a Notice, which is given as text.
func KeepAliveWith(notice string) []byte { return []byte(noticeComment + notice + "\n\n") }

// ReadStreamWithNotices is ReadStream that also passes on the text of each Notice.
func ReadStreamWithNotices(stream io.Reader, each func(*ring.Delta) error, notice func(string)) error {
	lines := bufio.NewReader(stream)
	var data []byte
	isEpoch := false // an event of any other kind counts as a keep-alive
	for {
		line, err := readLine(lines)
		if err != nil {
			return err
		}
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimSpace(value)
		switch {
		case bytes.HasPrefix(line, []byte(noticeComment)):
			notice(string(line[len(noticeComment):]))
		case string(field) == "event":
			isEpoch = string(value) == "snapshot" || string(value) == "delta"
		case string(field) == "data":
			data = value
		case len(line) == 0: // an empty line ends an event
			var event *ring.Delta
			if isEpoch {
				event = new(ring.Delta)
				if err := json.Unmarshal(data, event); err != nil {
					return fmt.Errorf("reading the watch stream: %w", err)
				}
			}
			if err := each(event); err != nil {
				return err
			}
			data = nil
			isEpoch = false
		}
	}
}

// readLine returns a whole line without its ending. A bufio.Scanner would search
// a long line again after each read, and keep the largest buffer for ever.
func readLine(lines *bufio.Reader) (line []byte, err error) {
	for len(line) <= maxEvent {
		part, err := lines.ReadSlice('\n')
		line = append(line, part...)
		switch {
		case err == nil:
			return bytes.TrimRight(line, "\r\n"), nil
		case errors.Is(err, io.EOF):
			return nil, io.ErrUnexpectedEOF
		case !errors.Is(err, bufio.ErrBufferFull):
			return nil, err
		}
	}
	return nil, fmt.Errorf("the watch stream has a line of more than %d bytes, which no ring needs", maxEvent)
}
