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
	lines := bufio.NewReader(stream)
	var data []byte
	known := false
	for {
		line, err := readLine(lines)
		if err != nil {
			return err
		}
		field, value, _ := bytes.Cut(line, []byte(":"))
		switch value = bytes.TrimSpace(value); {
		case string(field) == "event":
			known = string(value) == "snapshot" || string(value) == "delta"
		case string(field) == "data":
			data = value
		case len(line) == 0:
			var event *ring.Delta
			if known {
				event = new(ring.Delta)
				if err := json.Unmarshal(data, event); err != nil {
					return fmt.Errorf("reading the watch stream: %w", err)
				}
			}
			if err := each(event); err != nil {
				return err
			}
			data, known = nil, false
		}
	}
}

// readLine returns a whole line without its ending. A bufio.Scanner would search
// a long line again after each read, and keep the largest buffer for ever.
func readLine(lines *bufio.Reader) (line []byte, err error) {
	for len(line) <= maxEvent {
		part, err := lines.ReadSlice('\n')
		switch line = append(line, part...); {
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
