package wire

import (
	"bufio"
	"bytes"
	"encoding/json"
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
	lines := bufio.NewScanner(stream)
	lines.Buffer(nil, maxEvent)
	var event *ring.Delta
	known := false
	for lines.Scan() {
		field, value, _ := bytes.Cut(lines.Bytes(), []byte(":"))
		switch value = bytes.TrimSpace(value); {
		case len(lines.Bytes()) == 0:
			if err := each(event); err != nil {
				return err
			}
			event, known = nil, false
		case string(field) == "event":
			known = string(value) == "snapshot" || string(value) == "delta"
		case string(field) == "data" && known && lines.Err() == nil:
			event = new(ring.Delta)
			if err := json.Unmarshal(value, event); err != nil {
				return fmt.Errorf("reading the watch stream: %w", err)
			}
		}
	}
	if err := lines.Err(); err != nil {
		return err
	}
	return io.ErrUnexpectedEOF
}
