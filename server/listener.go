package server

import (
	"net"
	"time"
)

// writePiece is how much a reader must take within the write timeout.
const writePiece = 256 << 10

// writeTimeoutListener drops readers who stop reading. http.Server's WriteTimeout
// would not do: it bounds a whole reply, and so would cut off streams and waits.
type writeTimeoutListener struct {
	net.Listener
	timeout time.Duration
}

func (l writeTimeoutListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &writeTimeoutConn{conn, l.timeout}, nil
}

type writeTimeoutConn struct {
	net.Conn
	timeout time.Duration
}

func (c *writeTimeoutConn) Write(data []byte) (written int, err error) {
	for written < len(data) {
		piece := data[written:min(len(data), written+writePiece)]
		_ = c.SetWriteDeadline(time.Now().Add(c.timeout)) // fails only once Write does
		n, err := c.Conn.Write(piece)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// CloseWrite lets net/http deliver a refusal to a client that is still sending.
func (c *writeTimeoutConn) CloseWrite() error { return c.Conn.(*net.TCPConn).CloseWrite() }
