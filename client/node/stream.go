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
	"sync/atomic"
	"time"
)

// A copy travels as frames: a kind, a 32-bit length, and that many bytes. Only
// the end frame makes it complete, whatever a proxy does to the connection, and
// empty frames tell a slow source from a paused one.
const (
	dataFrame  = 'd'
	endFrame   = 'e'
	errorFrame = 'x'
)

type streamWriter struct {
	mu      sync.Mutex
	w       io.Writer
	control *http.ResponseController
}

func (s *streamWriter) frame(kind byte, p []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := s.w.Write(binary.BigEndian.AppendUint32([]byte{kind}, uint32(len(p)))); err != nil {
		return err
	}
	if _, err := s.w.Write(p); err != nil {
		return err
	}
	if err := s.control.Flush(); !errors.Is(err, http.ErrNotSupported) {
		return err
	}
	return nil
}

func (s *streamWriter) Write(p []byte) (n int, err error) {
	for ; n < len(p); n += chunk {
		if err := s.frame(dataFrame, p[n:min(len(p), n+chunk)]); err != nil {
			return n, err
		}
	}
	return len(p), nil
}

// sendStream answers with what export writes. When ctx ends it fails the
// connection, so that a copier that has stopped reading cannot keep export running.
func sendStream(ctx context.Context, w http.ResponseWriter, beat time.Duration, export func(io.Writer) error) error {
	s := &streamWriter{w: w, control: http.NewResponseController(w)}
	w.Header().Set("Content-Type", "application/octet-stream")
	_ = s.control.SetWriteDeadline(time.Time{}) // a copy may outlast the server's WriteTimeout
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
		for beats := time.Tick(beat); ; {
			select {
			case <-beats:
				_ = s.frame(dataFrame, nil)
			case <-done:
				return
			}
		}
	})
	buffered := bufio.NewWriterSize(s, chunk)
	// An export that was cancelled may have stopped early without saying so.
	if err := errors.Join(export(buffered), buffered.Flush(), ctx.Err()); err != nil {
		_ = s.frame(errorFrame, []byte(err.Error()))
		return err
	}
	return s.frame(endFrame, nil)
}

// streamReader gives io.EOF only after the end frame.
type streamReader struct {
	body io.Reader
	// silence runs only while Read waits for the source.
	silence  *time.Timer
	limit    time.Duration
	progress *atomic.Uint64
	left     int
	err      error
}

func (s *streamReader) Read(p []byte) (n int, err error) {
	defer s.silence.Stop()
	for s.left == 0 && s.err == nil {
		s.silence.Reset(s.limit)
		s.err = s.nextFrame()
	}
	if s.err != nil {
		return 0, s.err
	}
	s.silence.Reset(s.limit)
	n, err = s.body.Read(p[:min(len(p), s.left)])
	if s.left -= n; err != nil && s.left > 0 {
		s.err = cutShort(err)
	}
	s.progress.Add(uint64(n))
	return n, s.err
}

func (s *streamReader) nextFrame() error {
	var head [5]byte
	if _, err := io.ReadFull(s.body, head[:]); err != nil {
		return cutShort(err)
	}
	switch size := binary.BigEndian.Uint32(head[1:]); head[0] {
	case dataFrame:
		s.left = int(size)
		return nil
	case endFrame:
		_, _ = io.CopyN(io.Discard, s.body, chunk) // lets the connection be used again
		return io.EOF
	case errorFrame:
		text, _ := io.ReadAll(io.LimitReader(s.body, int64(min(size, 400))))
		return fmt.Errorf("the source failed: %s", text)
	}
	return errors.New("the answer is not a copy: the source must serve Node.Peers at " + PeersPath)
}

// cutShort keeps only the cause's text, so that no store takes it for io.EOF.
func cutShort(cause error) error { return errors.New("the copy was cut short: " + cause.Error()) }

// complete says why the store cannot have had the whole copy.
func (s *streamReader) complete() error {
	switch n, err := s.Read(make([]byte, 1)); {
	case n > 0:
		return errors.New("the store's Import returned before it had read the whole copy")
	case errors.Is(err, io.EOF):
		return nil
	default:
		return err
	}
}
