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
func (n *Node) Serve(ctx context.Context, httpServer *http.Server, listener net.Listener) error {
	s := n.addServer(httpServer, listener)
	if s == nil {
		listener.Close()
		return n.Close()
	}
	var failure error
	select {
	case <-ctx.Done():
	case <-s.ended:
		if n.open.Err() == nil {
			failure = fmt.Errorf("node %s cannot serve: %w", n.config.ID, s.err)
		}
	}
	return errors.Join(failure, n.Close())
}

// addServer starts a server, and has Shutdown stop it. It returns nil if it is too late for that.
func (n *Node) addServer(httpServer *http.Server, listener net.Listener) *server {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.open.Err() != nil {
		return nil
	}
	s := startServer(httpServer, listener)
	n.closing.servers = append(n.closing.servers, s)
	return s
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
		if !s.stop(ctx) {
			err = fmt.Errorf("node %s has stopped, but a handler outside its guard did not return when it was cancelled", n.config.ID)
		}
	}
	return err
}

// server is an HTTP server that Serve runs.
type server struct {
	http        *http.Server
	listener    net.Listener
	connections *connections
	// cancelRequests ends the context of every request.
	cancelRequests context.CancelFunc
	// ended is closed once no more connections are accepted, and err says why.
	ended chan struct{}
	err   error
}

func startServer(httpServer *http.Server, listener net.Listener) *server {
	base := context.Background()
	if httpServer.BaseContext != nil {
		base = httpServer.BaseContext(listener)
	}
	base, cancel := context.WithCancel(base)
	httpServer.BaseContext = func(net.Listener) context.Context { return base }
	s := &server{
		http:           httpServer,
		listener:       listener,
		connections:    trackConnections(httpServer),
		cancelRequests: cancel,
		ended:          make(chan struct{}),
	}
	go func() {
		defer close(s.ended)
		s.err = httpServer.Serve(listener)
	}()
	return s
}

// lastAnswers is how long requests get to answer once they are cancelled, and how long
// callers get to close the connections on which they were refused.
const lastAnswers = 250 * time.Millisecond

// stop reports whether every handler has returned. It cancels those that outlast ctx.
func (s *server) stop(ctx context.Context) (finished bool) {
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
