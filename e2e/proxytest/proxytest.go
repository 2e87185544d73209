// Package proxytest is for tests: an HTTP/2 server whose open connections can go
// silent, as they do when a firewall on the way forgets them.
package proxytest

import (
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// Server speaks HTTP/2 over TLS. Its Client trusts it.
type Server struct {
	*httptest.Server
	// Connections are numbered from one, and those up to silenced are silent.
	accepted, silenced atomic.Int64
	ended              chan struct{}
}

var quiet = log.New(io.Discard, "", 0)

// Start serves a handler until the test ends.
func Start(t testing.TB, handler http.Handler) *Server {
	s := &Server{Server: httptest.NewUnstartedServer(handler), ended: make(chan struct{})}
	s.Listener = listener{s.Listener, s}
	s.EnableHTTP2 = true
	s.Config.ErrorLog = quiet
	s.StartTLS()
	t.Cleanup(func() {
		close(s.ended)
		s.CloseClientConnections()
		s.Close()
	})
	return s
}

// Before starts a reverse proxy in front of a URL.
func Before(t testing.TB, target string) *Server {
	parsed, err := url.Parse(target)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(parsed)
	proxy.ErrorLog = quiet
	proxy.FlushInterval = -1 // a watch's events must pass at once
	return Start(t, proxy)
}

// Silence stops all traffic on the connections that are open, and closes none.
// New ones work.
func (s *Server) Silence() { s.silenced.Store(s.accepted.Load()) }

// Connections returns how many have been made.
func (s *Server) Connections() int { return int(s.accepted.Load()) }

// OpaqueClient returns a client whose transport is hidden behind a wrapper, as
// one that adds credentials is.
func (s *Server) OpaqueClient() *http.Client {
	return &http.Client{Transport: struct{ http.RoundTripper }{s.Client().Transport}}
}

type listener struct {
	net.Listener
	server *Server
}

func (l listener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &conn{Conn: accepted, server: l.server, number: l.server.accepted.Add(1)}, nil
}

type conn struct {
	net.Conn
	server *Server
	number int64
}

func (c *conn) silent() bool { return c.number <= c.server.silenced.Load() }

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.silent() {
		<-c.server.ended
		return 0, net.ErrClosed
	}
	return n, err
}

func (c *conn) Write(p []byte) (int, error) {
	if c.silent() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}
