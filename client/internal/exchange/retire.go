package exchange

import (
	"context"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync"
	"time"
)

// Over HTTP/1.1 a request that hangs has its connection to itself, and the next
// request dials another. Over HTTP/2 all requests share one connection, and
// net/http goes on using it however many of them time out. Its pings would find
// that out, but they are a setting of the transport, which may be the
// application's and hidden behind a wrapper. So a connection on which an answer
// is overdue is retired: it takes no new requests, and closes after its last.
// The requests on it go on, so retiring a healthy one costs only a handshake.

const (
	// retireWait is how long a caller waits for a retirement, so that its next
	// attempt gets another connection.
	retireWait = 100 * time.Millisecond
	// maxBlocked is how long a connection may accept no bytes before it is closed.
	maxBlocked = 3 * time.Second
	// rememberFor outlasts the requests that may still hang on a retired connection.
	rememberFor = time.Minute
)

// retirements has each connection retired once. Many requests may hang on one, and
// a second attempt would retire the healthy connection that has replaced it. It maps
// connectionEnds to a channel that is closed once the attempt is over. Clients may
// share connections, so they share this.
var retirements sync.Map

type connectionEnds struct{ local, remote string }

// connection is the one that carries a request.
type connection struct {
	transport http.RoundTripper
	server    *url.URL
	// retireAfter is how long the answer may take.
	retireAfter time.Duration

	mu           sync.Mutex
	conn         net.Conn
	multiplexed  bool
	overdueTimer *time.Timer
	// ended says that the answer has come, or the request has failed.
	ended bool
}

func (c *connection) trace() *httptrace.ClientTrace {
	return &httptrace.ClientTrace{GotConn: c.gotConn, WroteHeaderField: c.wroteField}
}

func (c *connection) gotConn(info httptrace.GotConnInfo) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.conn = info.Conn
}

// wroteField tells HTTP/2, with or without TLS, by a field that only it has.
func (c *connection) wroteField(name string, _ []string) {
	if name != ":method" {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.multiplexed = true
	if c.overdueTimer == nil && !c.ended {
		c.overdueTimer = time.AfterFunc(c.retireAfter, c.retire)
	}
}

func (c *connection) stopWaiting() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = true
	if c.overdueTimer != nil {
		c.overdueTimer.Stop()
	}
}

// retire keeps new requests off the connection, if they would share it.
func (c *connection) retire() {
	c.mu.Lock()
	conn := c.conn
	multiplexed := c.multiplexed
	c.mu.Unlock()
	if conn == nil || !multiplexed {
		return
	}
	key := connectionEnds{local: conn.LocalAddr().String(), remote: conn.RemoteAddr().String()}
	entry, begun := retirements.LoadOrStore(key, make(chan struct{}))
	retired := entry.(chan struct{})
	if !begun {
		go func() {
			defer close(retired)
			if c.sendLastRequest(conn) {
				time.AfterFunc(rememberFor, func() { retirements.Delete(key) })
			} else {
				retirements.Delete(key)
			}
		}()
	}
	select {
	case <-retired:
	case <-time.After(retireWait):
	}
}

// sendLastRequest sends "OPTIONS *", which asks for nothing, with Close set.
// net/http puts no more requests on the connection that carries such a one,
// whether or not it is answered. It reports whether that was the suspect.
func (c *connection) sendLastRequest(suspect net.Conn) bool {
	ctx, cancel := context.WithTimeout(context.Background(), maxBlocked)
	defer cancel()
	var carrier connection
	trace := &httptrace.ClientTrace{GotConn: carrier.gotConn, WroteHeaders: cancel}
	req := &http.Request{
		Method: http.MethodOptions, URL: &url.URL{Scheme: c.server.Scheme, Host: c.server.Host, Path: "*"},
		Header: http.Header{}, Close: true,
	}
	transport := c.transport
	if transport == nil {
		transport = http.DefaultTransport
	}
	reply, err := transport.RoundTrip(req.WithContext(httptrace.WithClientTrace(ctx, trace)))
	if err == nil {
		reply.Body.Close()
	}

	carrier.mu.Lock()
	used := carrier.conn
	carrier.mu.Unlock()
	if used == nil || used.LocalAddr().String() != suspect.LocalAddr().String() {
		return false
	}
	if ctx.Err() == context.DeadlineExceeded {
		suspect.Close() // its buffers are full, so not even that request could be sent
	}
	return true
}
