// Package netconn has what servers and proxies add to a net.Conn.
package netconn

import (
	"fmt"
	"net"
	"time"
)

// writePiece is how much the other end must take within the timeout.
const writePiece = 256 << 10

// TimedWriter fails a write that the other end does not take in time. A limit on each
// write, unlike one on a whole request or reply, lets a stream last for any time.
type TimedWriter struct {
	net.Conn
	Timeout time.Duration
}

func (c *TimedWriter) Write(data []byte) (written int, err error) {
	for written < len(data) {
		piece := data[written:min(len(data), written+writePiece)]
		_ = c.SetWriteDeadline(time.Now().Add(c.Timeout)) // fails only once Write does
		n, err := c.Conn.Write(piece)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// CloseWrite lets net/http deliver a refusal to a client that is still sending, and lets
// one direction of an upgraded connection end before the other.
func (c *TimedWriter) CloseWrite() error { return CloseWrite(c.Conn) }

// CloseWrite tells the other end of a TCP, TLS or Unix connection that nothing more will be sent.
func CloseWrite(conn net.Conn) error {
	halves, ok := conn.(interface{ CloseWrite() error })
	if !ok {
		return fmt.Errorf("a %T cannot be closed in one direction", conn)
	}
	return halves.CloseWrite()
}
