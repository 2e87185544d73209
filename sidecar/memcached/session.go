package memcached

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"time"
)

const (
	// windowSize is how many of one client's keys are at the servers at a time. It bounds
	// the memory for their replies, and how long other clients wait behind them.
	windowSize = 256
	inputSize  = 16 << 10
	// flushAbove is how much output may gather before it is written.
	flushAbove = 64 << 10
)

// session is one client's connection. It takes the requests that have arrived, runs
// them together, and answers them in order.
type session struct {
	proxy  *Proxy
	conn   net.Conn
	socket io.ReadWriter
	parser parser
	window window

	input, output []byte
	// isTimingRequest says that a request has begun, and the connection has a read deadline.
	isTimingRequest bool
	// getWasServed says that a server has answered for some key of the get that is being answered.
	getWasServed bool
}

// halfCloser is a TCP or Unix connection.
type halfCloser interface {
	CloseRead() error
	CloseWrite() error
}

func (p *Proxy) serveClient(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	stopReading := conn.Close
	if half, ok := conn.(halfCloser); ok {
		stopReading = half.CloseRead
	}
	defer context.AfterFunc(ctx, func() { _ = stopReading() })()

	s := &session{proxy: p, conn: conn, socket: socketOf(conn), parser: parser{ownKeys: p.ownKeys}, window: window{proxy: p}}
	for !s.parser.ended && ctx.Err() == nil {
		err := s.read()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			s.parser.replyAndEnd(replySlow)
		} else if err != nil {
			return
		}
		if s.answerInput() != nil {
			return
		}
	}
	s.linger()
}

// linger lets the client read the last reply. Closing with input unread would reset the connection.
func (s *session) linger() {
	if half, ok := s.conn.(halfCloser); ok && half.CloseWrite() == nil {
		_ = s.conn.SetReadDeadline(time.Now().Add(time.Second))
		_, _ = io.Copy(io.Discard, s.conn)
	}
}

// read adds to the input. A client may be idle for ever, but not within a request.
func (s *session) read() error {
	isWithinRequest := len(s.input) > 0 || s.parser.skip > 0
	if isWithinRequest && !s.isTimingRequest {
		s.isTimingRequest = true
		_ = s.conn.SetReadDeadline(time.Now().Add(s.proxy.config.ClientTimeout)) // if it fails, so does the read
	}
	if len(s.input) == cap(s.input) {
		s.input = slices.Grow(s.input, max(len(s.input), inputSize))
	}
	n, err := s.socket.Read(s.input[len(s.input):cap(s.input)])
	s.input = s.input[:len(s.input)+n]
	return err
}

// answerInput answers the whole requests in the input, and keeps the rest.
func (s *session) answerInput() error {
	used := 0
	for {
		used += s.parser.parse(s.input[used:])
		if len(s.parser.commands) == 0 {
			break
		}
		for commands := range slices.Chunk(s.parser.commands, windowSize) {
			if err := s.answer(commands); err != nil {
				return err
			}
		}
		clear(s.parser.commands) // they point into the input
		s.parser.commands = s.parser.commands[:0]
		if cap(s.parser.commands) > 4*windowSize {
			s.parser.commands = nil
		}
	}
	if used > 0 {
		s.input = append(emptied(s.input), s.input[used:]...)
		if s.isTimingRequest && s.parser.skip == 0 {
			s.isTimingRequest = false
			_ = s.conn.SetReadDeadline(time.Time{})
		}
	}
	return s.flush()
}

func (s *session) answer(commands []command) error {
	defer s.window.release()
	results := s.window.run(commands)
	for i := range commands {
		s.appendAnswer(&commands[i], &results[i])
		if len(s.output) > flushAbove {
			if err := s.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *session) appendAnswer(c *command, r *result) {
	switch {
	case c.noreply:
	case c.ownReply != "":
		s.output = append(s.output, c.ownReply...)
	case c.verb.reads():
		s.appendKeyOfGet(c, r)
	default:
		s.appendResult(r)
	}
}

// appendKeyOfGet leaves out a key whose server has failed, so that the other keys are
// still served. Only a get of which no key was served is answered with the error.
func (s *session) appendKeyOfGet(c *command, r *result) {
	isHit := r.err == nil && hasPrefix(r.reply, "VALUE ")
	isMiss := r.err == nil && hasPrefix(r.reply, "END")
	if isHit {
		s.output = appendValue(s.output, r.reply, c.verb == verbGets, r.part.member.server.casMask)
	}
	s.getWasServed = s.getWasServed || isHit || isMiss
	if !c.endsGet {
		return
	}
	if s.getWasServed {
		s.output = append(s.output, "END\r\n"...)
	} else {
		s.appendResult(r)
	}
	s.getWasServed = false
}

var oneLine = strings.NewReplacer("\r", " ", "\n", " ")

func (s *session) appendResult(r *result) {
	if r.err == nil {
		s.output = append(s.output, r.reply...)
	} else {
		s.output = append(s.output, "SERVER_ERROR "+oneLine.Replace(r.err.Error())+"\r\n"...)
	}
}

func (s *session) flush() error {
	if len(s.output) == 0 {
		return nil
	}
	_ = s.conn.SetWriteDeadline(time.Now().Add(s.proxy.config.ClientTimeout)) // if it fails, so does the write
	_, err := s.socket.Write(s.output)
	s.output = emptied(s.output)
	return err
}
