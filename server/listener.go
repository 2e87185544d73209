package server

import (
	"net"
	"time"

	"github.com/ringward/ringward/internal/netconn"
)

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
	return &netconn.TimedWriter{Conn: conn, Timeout: l.timeout}, nil
}
