package node

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/ringward/ringward/client/internal/handoff"
)

// A copy travels as frames: a kind, a 32-bit length, and that many bytes. Only
// the end frame makes it complete, whatever a proxy does to the connection, and
// empty frames tell a slow source from a paused one.
const (
	dataFrame  = 'd'
	endFrame   = 'e'
	errorFrame = 'x'
)

// maxFrame is the most data in a frame. Each frame costs a few system calls at both ends,
// so a large write of an export is not cut up.
const maxFrame = 1 << 20

// streamWriter sends frames. The export and the keep-alives share it.
type streamWriter struct {
	mu      sync.Mutex
	w       io.Writer
	control *http.ResponseController
	// ctx and turn are for Write, which exportBuffer calls under its own lock.
	ctx  context.Context
	turn turn
}

// writeFrame may leave the frame's last bytes in net/http's buffer, so that a short
// answer goes out in one piece. The next keep-alive sends them at the latest.
func (s *streamWriter) writeFrame(kind byte, p []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := s.w.Write(binary.BigEndian.AppendUint32([]byte{kind}, uint32(len(p)))); err != nil {
		return err
	}
	_, err := s.w.Write(p)
	return err
}

func (s *streamWriter) flush() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.control.Flush(); !errors.Is(err, http.ErrNotSupported) {
		return err
	}
	return nil
}

func (s *streamWriter) Write(p []byte) (n int, err error) {
	for n < len(p) {
		allowed, err := s.turn.wait(s.ctx, min(len(p)-n, maxFrame))
		if err != nil {
			return n, err
		}
		if err := s.writeFrame(dataFrame, p[n:n+allowed]); err != nil {
			return n, err
		}
		s.turn.moved(allowed)
		n += allowed
		if n < len(p) {
			// No keep-alive goes out while the rest waits for its turn.
			if err := s.flush(); err != nil {
				return n, err
			}
		}
	}
	return n, nil
}

// exportBuffer gathers an export's small writes into frames. The keep-alives flush it,
// or an export that finds few records would seem to have stalled.
type exportBuffer struct {
	mu     sync.Mutex
	buffer *bufio.Writer
}

func (b *exportBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *exportBuffer) flush() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Flush()
}

// sendStream answers with what export writes, as its turn allows, and with an empty
// frame after each keepAlive.
//
// When ctx ends it fails the connection, so that a copier that has
// stopped reading cannot keep export running.
func sendStream(ctx context.Context, w http.ResponseWriter, turn turn, keepAlive time.Duration, export func(io.Writer) error) error {
	s := &streamWriter{w: w, control: http.NewResponseController(w), ctx: ctx, turn: turn}
	w.Header().Set("Content-Type", "application/octet-stream")
	_ = s.control.SetWriteDeadline(time.Time{}) // a copy may outlast the server's WriteTimeout
	buffered := &exportBuffer{buffer: bufio.NewWriterSize(s, chunkSize)}
	var helpers sync.WaitGroup
	defer helpers.Wait()
	done := make(chan struct{})
	defer close(done)
	helpers.Go(func() {
		select {
		case <-ctx.Done():
			_ = s.control.SetWriteDeadline(time.Now())
		case <-done:
		}
	})
	helpers.Go(func() {
		ticks := time.Tick(keepAlive)
		for {
			select {
			case <-ticks:
				_ = buffered.flush() // the buffer keeps an error for the last flush
				_ = s.writeFrame(dataFrame, nil)
				_ = s.flush()
			case <-done:
				return
			}
		}
	})
	// An export that was cancelled may have stopped early without saying so.
	if err := errors.Join(export(buffered), buffered.flush(), ctx.Err()); err != nil {
		_ = s.writeFrame(errorFrame, []byte(err.Error()))
		return err
	}
	return s.writeFrame(endFrame, nil)
}

// streamReader gives io.EOF only after the end frame.
type streamReader struct {
	body io.Reader
	// silence ends the request after maxSilence. It runs only while Read waits for
	// the source, so a slow Import is no silence.
	silence    *time.Timer
	maxSilence time.Duration
	// job is told of the data that comes, and of the waits for it. Empty frames are
	// no data. now is the core's clock.
	job *handoff.Job
	now func() time.Duration
	// ctx ends a wait for the turn.
	ctx  context.Context
	turn turn
	// left is how many bytes of the present data frame are unread.
	left int
	err  error
}

func (s *streamReader) Read(p []byte) (int, error) {
	s.awaitData()
	if s.err != nil {
		return 0, s.err
	}
	// The wait for the turn is this node's own doing, so it is not held against the source.
	// net/http returns only once it has filled the buffer, so on a slow link a large one would pass for silence.
	allowed, err := s.turn.wait(s.ctx, min(s.left, chunkSize))
	if err != nil {
		s.err = cutShort(err)
		return 0, s.err
	}
	return s.readData(p[:min(len(p), allowed)])
}

// awaitData returns at a frame that has unread data, or once err is set.
func (s *streamReader) awaitData() {
	defer s.silence.Stop()
	s.job.AwaitSource(s.now())
	defer s.job.StopAwaitingSource()
	for s.left == 0 && s.err == nil {
		s.silence.Reset(s.maxSilence)
		s.err = s.nextFrame()
	}
}

// readData takes a buffer that is no longer than what is left of the frame.
func (s *streamReader) readData(p []byte) (int, error) {
	s.silence.Reset(s.maxSilence)
	defer s.silence.Stop()
	s.job.AwaitSource(s.now())
	defer s.job.StopAwaitingSource()
	n, err := s.body.Read(p)
	s.turn.moved(n)
	s.left -= n
	if err != nil && s.left > 0 {
		s.err = cutShort(err)
	}
	s.job.Progress.Add(uint64(n))
	s.job.Bytes.Add(uint64(n))
	return n, s.err
}

func (s *streamReader) nextFrame() error {
	var head [5]byte
	if _, err := io.ReadFull(s.body, head[:]); err != nil {
		return cutShort(err)
	}
	size := binary.BigEndian.Uint32(head[1:])
	switch head[0] {
	case dataFrame:
		s.left = int(size)
		return nil
	case endFrame:
		_, _ = io.CopyN(io.Discard, s.body, chunkSize) // lets the connection be used again
		return io.EOF
	case errorFrame:
		text, _ := io.ReadAll(io.LimitReader(s.body, int64(min(size, 400))))
		return fmt.Errorf("the source failed: %s", text)
	}
	return errors.New("the answer is not a copy: the source must serve Node.Peers at " + PeersPath)
}

// cutShort keeps only the cause's text, so that no store takes it for io.EOF.
func cutShort(cause error) error { return errors.New("the copy was cut short: " + cause.Error()) }

// checkComplete fails unless the store has read the whole copy.
func (s *streamReader) checkComplete() error {
	n, err := s.Read(make([]byte, 1))
	switch {
	case n > 0:
		return errors.New("the store's Import returned before it had read the whole copy")
	case errors.Is(err, io.EOF):
		return nil
	default:
		return err
	}
}
