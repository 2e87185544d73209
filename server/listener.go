package server

import (
	"net"
	"time"
)

// writePiece is how much a reader must take within the write timeout.
const writePiece = 256 << 10

// impatientListener drops readers who stop reading. http.Server's WriteTimeout
// would not do: it bounds a whole reply, and so would cut off streams and waits.
type impatientListener struct {
	net.Listener
	timeout time.Duration
}

func (l impatientListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &impatientConn{conn, l.timeout}, nil
}

type impatientConn struct {
	net.Conn
	timeout time.Duration
}

func (c *impatientConn) Write(data []byte) (written int, err error) {
	for n := 0; written < len(data) && err == nil; written += n {
		_ = c.SetWriteDeadline(time.Now().Add(c.timeout)) // fails only once Write does
		n, err = c.Conn.Write(data[written:min(len(data), written+writePiece)])
	}
	return written, err
}

// CloseWrite lets net/http deliver a refusal to a client that is still sending.
func (c *impatientConn) CloseWrite() error { return c.Conn.(*net.TCPConn).CloseWrite() }
