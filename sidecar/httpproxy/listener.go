package httpproxy

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringward/ringward/internal/netconn"
)

// clientListener counts the connections that are open, and closes them when life ends.
type clientListener struct {
	net.Listener
	life    context.Context
	timeout time.Duration
	open    sync.WaitGroup
}

func (l *clientListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	l.open.Add(1)
	stopWatching := context.AfterFunc(l.life, func() { _ = conn.Close() })
	closed := sync.OnceFunc(func() {
		stopWatching()
		l.open.Done()
	})
	return &clientConn{TimedWriter: netconn.TimedWriter{Conn: conn, Timeout: l.timeout}, closed: closed}, nil
}

// The stages of a client's connection.
const (
	awaitingRequest int32 = iota
	readingHeaders
	pastHeaders
)

const slowHeadersReply = "HTTP/1.1 408 Request Timeout\r\n" +
	"Content-Type: text/plain; charset=utf-8\r\n" +
	"Connection: close\r\n\r\n" +
	"the request's headers took too long to arrive\n"

// clientConn answers 408 to headers that come too slowly. By itself, net/http would
// close the connection without a word, or call the request malformed.
type clientConn struct {
	netconn.TimedWriter
	stage  atomic.Int32
	closed func()
}

// noteState is the server's ConnState hook. A connection becomes active once a
// request's headers have been read.
func noteState(conn net.Conn, state http.ConnState) {
	stage := pastHeaders
	if state == http.StateNew || state == http.StateIdle {
		stage = awaitingRequest
	}
	conn.(*clientConn).stage.Store(stage)
}

func (c *clientConn) Read(buffer []byte) (int, error) {
	n, err := c.Conn.Read(buffer)
	if n > 0 {
		c.stage.CompareAndSwap(awaitingRequest, readingHeaders)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) && c.stage.Load() == readingHeaders {
		_, _ = io.WriteString(c, slowHeadersReply) // the client may be gone
		_ = c.Conn.Close()
	}
	return n, err
}

func (c *clientConn) Close() error {
	defer c.closed()
	return c.Conn.Close()
}
