package node

import (
	"io"
	"net/http"
	"sync"
	"time"
)

// A handoff waits for a handler, and a handler may be waiting for its caller. So a
// caller that stops sending or reading has its connection failed. Otherwise one
// paused caller would hold up every handoff of the range.

// chunkSize is the most bytes that must get through within the limit.
const chunkSize = 64 << 10

// stallTimer fails a connection unless it is stopped or restarted in time. It sets
// no deadline before then, so the server's own stay in place.
type stallTimer struct {
	timer *time.Timer

	mu      sync.Mutex
	stopped bool
}

func startStallTimer(limit time.Duration, setDeadline func(time.Time) error) *stallTimer {
	t := &stallTimer{}
	t.timer = time.AfterFunc(limit, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if !t.stopped {
			_ = setDeadline(time.Now())
		}
	})
	return t
}

// stop waits for a timer that is firing, since the connection must not be touched
// once the handler has returned.
func (t *stallTimer) stop() {
	t.timer.Stop()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stopped = true
}

// callerConn reads from and writes to a caller, and gives up on one that stalls.
type callerConn struct {
	w       http.ResponseWriter
	control *http.ResponseController
	// limit is how long one chunk may take.
	limit time.Duration
}

func (c *callerConn) write(p []byte) (written int, err error) {
	stall := startStallTimer(c.limit, c.control.SetWriteDeadline)
	defer stall.stop()
	for {
		chunk := p[written:min(len(p), written+chunkSize)]
		n, err := c.w.Write(chunk)
		written += n
		if err != nil || n < len(chunk) || written == len(p) {
			return written, err
		}
		stall.timer.Reset(c.limit)
	}
}

func (c *callerConn) flush() {
	stall := startStallTimer(c.limit, c.control.SetWriteDeadline)
	defer stall.stop()
	_ = c.control.Flush()
}

// callerBody is a request's body, read under its connection's limit.
type callerBody struct {
	io.ReadCloser
	conn *callerConn
}

func (b *callerBody) Read(p []byte) (int, error) {
	stall := startStallTimer(b.conn.limit, b.conn.control.SetReadDeadline)
	defer stall.stop()
	return b.ReadCloser.Read(p[:min(len(p), chunkSize)])
}
