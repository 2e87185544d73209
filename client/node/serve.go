package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"
)

// ownerGrace is how long an exclusive owner that keeps its ranges waits for handlers
// outside the guard. Its keys go unserved until it has been started again, and such a
// handler may be waiting for just those keys.
const ownerGrace = time.Second

// Serve runs an HTTP server that has the node's handlers, until ctx ends or the node is
// closed. It then does what Close does, and stops the server at the right point of that,
// in a way that leaves no write in doubt. When it returns, the node and the listener are
// closed. It returns nil if all went well.
//
// Serve takes the server over: do not start or stop it yourself. For TLS, give it a
// listener from tls.NewListener.
func (n *Node) Serve(ctx context.Context, server *http.Server, listener net.Listener) error {
	return n.ServeWith(ctx, newHTTPServer(server, listener), listener)
}

// Server is a server of any protocol, for ServeWith.
type Server interface {
	// Serve accepts connections until the listener fails or Stop is called.
	Serve(listener net.Listener) error
	// Stop is called once the guard admits no more requests. It closes the listener, and
	// then the connections in a way that tells callers which requests were not taken.
	// When ctx ends it cancels the handlers, and returns soon. It reports whether all
	// of them have returned.
	Stop(ctx context.Context) (finished bool)
}

// ServeWith is Serve for any protocol.
func (n *Node) ServeWith(ctx context.Context, server Server, listener net.Listener) error {
	ended := n.startServer(server, listener)
	if ended == nil {
		listener.Close()
		return n.Close()
	}
	var failure error
	select {
	case <-ctx.Done():
	case <-n.closing.done:
	case err := <-ended:
		if n.open.Err() == nil {
			failure = fmt.Errorf("node %s cannot serve: %w", n.config.ID, err)
		}
	}
	return errors.Join(failure, n.Close())
}

// startServer starts a server, and has Shutdown stop it. It returns a channel for the
// error of its Serve, or nil if it is too late to start one.
func (n *Node) startServer(server Server, listener net.Listener) <-chan error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.open.Err() != nil {
		return nil
	}
	n.closing.servers = append(n.closing.servers, server)
	ended := make(chan error, 1)
	go func() { ended <- server.Serve(listener) }()
	return ended
}

// stopServers stops what Serve has started.
func (n *Node) stopServers(ctx context.Context) (err error) {
	if n.exclusive() && !n.config.Stateless {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, ownerGrace)
		defer cancel()
	}
	n.mu.Lock()
	servers := n.closing.servers
	n.mu.Unlock()
	for _, s := range servers {
		if !s.Stop(ctx) {
			err = fmt.Errorf("node %s has stopped, but a handler outside its guard did not return when it was cancelled", n.config.ID)
		}
	}
	return err
}

// httpServer is the Server that Serve runs.
type httpServer struct {
	http        *http.Server
	listener    net.Listener
	connections *connections
	// cancelRequests ends the context of every request.
	cancelRequests context.CancelFunc
	// ended is closed once no more connections are accepted.
	ended chan struct{}
}

func newHTTPServer(server *http.Server, listener net.Listener) *httpServer {
	base := context.Background()
	if server.BaseContext != nil {
		base = server.BaseContext(listener)
	}
	base, cancel := context.WithCancel(base)
	server.BaseContext = func(net.Listener) context.Context { return base }
	return &httpServer{
		http:           server,
		listener:       listener,
		connections:    trackConnections(server),
		cancelRequests: cancel,
		ended:          make(chan struct{}),
	}
}

func (s *httpServer) Serve(listener net.Listener) error {
	defer close(s.ended)
	return s.http.Serve(listener)
}

// lastAnswers is how long requests get to answer once they are cancelled, and how long
// callers get to close the connections on which they were refused.
const lastAnswers = 250 * time.Millisecond

func (s *httpServer) Stop(ctx context.Context) (finished bool) {
	defer s.connections.finish()
	defer s.http.Close()
	defer s.cancelRequests()

	// The listener goes first, so that a caller which is refused cannot connect again.
	s.listener.Close()
	<-s.ended
	s.connections.refuseAll(lastAnswers)
	if s.http.Shutdown(ctx) == nil {
		return true
	}
	s.cancelRequests()
	last, cancel := context.WithTimeout(context.Background(), lastAnswers)
	defer cancel()
	return s.http.Shutdown(last) == nil
}
