package node

import (
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/ringward/ringward/client/guard"
)

// http.Server.Shutdown closes an idle HTTP/1 connection without a word, and drops a
// request that it has just read. A caller that was sending a write cannot tell that from
// a crash in mid-request. So before that, each such connection is answered in advance:
// whatever request is on its way gets a refusal, and is never handled.
//
// The status is 408, since net/http takes that on an idle connection as a quiet close,
// and logs any other. HTTP/2 needs none of this: its GOAWAY says which requests were taken.
const advanceRefusal = "HTTP/1.1 408 Request Timeout\r\n" +
	guard.RefusedHeader + ": 0\r\n" +
	"Connection: close\r\nContent-Length: 18\r\n\r\n" +
	"the node is closed"

// connections are those that a server has open.
type connections struct {
	// refusals are being written.
	refusals sync.WaitGroup

	mu   sync.Mutex
	open map[net.Conn]*connection
	// refusing is true from refuseAll until finish.
	refusing bool
}

type connection struct {
	net.Conn
	// ticketed says that it has carried an HTTP/1 request with a ticket. Other clients
	// get no refusal: many try again after a plain close, and not after a 408.
	ticketed bool
	// refusable says that it has had no request yet, or is ticketed and between requests.
	refusable bool
	// refused is nil until it is refused, and closed once that is written.
	refused chan struct{}
	// gone is closed when the server is done with it.
	gone chan struct{}
}

// connectionKey is the context key of a request's *connection.
type connectionKey struct{}

// trackConnections adds to a server's hooks and handler. It keeps those that are set.
func trackConnections(s *http.Server) *connections {
	cs := &connections{open: map[net.Conn]*connection{}}
	connContext, connState := s.ConnContext, s.ConnState
	handler := cmp.Or[http.Handler](s.Handler, http.DefaultServeMux)
	s.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		if connContext != nil {
			ctx = connContext(ctx, conn)
		}
		return context.WithValue(ctx, connectionKey{}, cs.add(conn))
	}
	s.ConnState = func(conn net.Conn, state http.ConnState) {
		cs.noteState(conn, state)
		if connState != nil {
			connState(conn, state)
		}
	}
	s.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if refused := cs.beginRequest(r); refused != nil {
			<-refused
			// A close with bytes unread would reset the connection, and might lose the refusal.
			_, _ = io.Copy(io.Discard, r.Body)
			panic(http.ErrAbortHandler)
		}
		handler.ServeHTTP(w, r)
	})
	return cs
}

func (cs *connections) add(conn net.Conn) *connection {
	c := &connection{Conn: conn, refusable: true, gone: make(chan struct{})}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.open[conn] = c
	return c
}

// beginRequest returns the connection's refused, which is nil if the request may be handled.
func (cs *connections) beginRequest(r *http.Request) <-chan struct{} {
	c := r.Context().Value(connectionKey{}).(*connection)
	hasTicket := r.ProtoMajor == 1 && r.Header.Get(guard.TicketHeader) != ""
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c.ticketed = c.ticketed || hasTicket
	c.refusable = false
	return c.refused
}

func (cs *connections) noteState(conn net.Conn, state http.ConnState) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c, isOpen := cs.open[conn]
	if !isOpen {
		return
	}
	switch state {
	case http.StateIdle:
		c.refusable = c.ticketed
		cs.refuseIfDue(c)
	case http.StateClosed, http.StateHijacked:
		delete(cs.open, conn)
		close(c.gone)
	}
}

// refuseAll refuses every connection that may carry a ticket, each as soon as it is
// between requests. It waits for their callers to close them, for at most limit.
func (cs *connections) refuseAll(limit time.Duration) {
	var awaited []*connection
	cs.mu.Lock()
	cs.refusing = true
	for _, c := range cs.open {
		if c.refusable || c.ticketed {
			awaited = append(awaited, c)
		}
		cs.refuseIfDue(c)
	}
	cs.mu.Unlock()

	timeout := time.After(limit)
	for _, c := range awaited {
		select {
		case <-c.gone:
		case <-timeout:
			return
		}
	}
}

// finish waits for the refusals that are being written, and starts no more. Closing
// their connections ends them.
func (cs *connections) finish() {
	cs.mu.Lock()
	cs.refusing = false
	cs.mu.Unlock()
	cs.refusals.Wait()
}

// refuseIfDue needs the lock.
func (cs *connections) refuseIfDue(c *connection) {
	if !cs.refusing || !c.refusable || c.refused != nil {
		return
	}
	c.refused = make(chan struct{})
	cs.refusals.Go(func() {
		defer close(c.refused)
		_, _ = io.WriteString(c, advanceRefusal) // if that fails, so does the caller's request
	})
}
