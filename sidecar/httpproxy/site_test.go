package httpproxy_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/internal/addrtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
	"github.com/ringward/ringward/sidecar/httpproxy"
)

// site is a proxy in front of the backends a, b and c, on the ring web. The key is the header X-Key.
type site struct {
	t           *testing.T
	coordinator *ringtest.Server
	client      *client.Client
	addr        string
	backends    map[string]*httptest.Server
	handler     http.HandlerFunc
	// stop tells the proxy to stop, and stopped is closed when it has.
	stop    context.CancelFunc
	stopped chan struct{}
}

// start runs a site whose backends put their id in the header X-Backend, and then call handler.
func start(t *testing.T, config httpproxy.Config, handler http.HandlerFunc) *site {
	t.Parallel()
	s := &site{t: t, coordinator: ringtest.Start(t), backends: map[string]*httptest.Server{}, handler: handler}
	ringtest.Create(t, s.coordinator.Admin, "web", ringtest.Timed(0))
	ringtest.Run(t, s.coordinator.Admin, "web", change.Batch{Join: []change.Member{s.newBackend("a"), s.newBackend("b"), s.newBackend("c")}})
	s.client = ringtest.Dial(t, client.Config{Endpoints: []string{s.coordinator.URL}, Ring: "web"})

	config.Key = "header:X-Key"
	config.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	proxy, err := httpproxy.New(s.client, s.coordinator.Admin, config)
	require.NoError(t, err)
	listener, err := net.Listen("tcp", addrtest.Loopback())
	require.NoError(t, err)
	s.addr = listener.Addr().String()
	ctx, stop := context.WithCancel(t.Context())
	s.stop, s.stopped = stop, make(chan struct{})
	go func() {
		defer close(s.stopped)
		assert.NoError(t, proxy.Serve(ctx, listener))
	}()
	t.Cleanup(func() { <-s.stopped })
	return s
}

func (s *site) newBackend(id string) change.Member {
	s.startBackend(id, addrtest.Loopback())
	return change.Member{ID: id, Fields: change.Fields{Addr: s.backends[id].Listener.Addr().String()}}
}

func (s *site) startBackend(id, addr string) {
	listener, err := net.Listen("tcp", addr)
	require.NoError(s.t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Backend", id)
		s.handler(w, r)
	})}}
	server.Start()
	s.t.Cleanup(server.Close)
	s.backends[id] = server
}

func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, _ = w.Write(body)
}

// run carries out a change, and waits until the proxy has seen it.
func (s *site) run(batch change.Batch) {
	status := ringtest.Run(s.t, s.coordinator.Admin, "web", batch)
	require.NoError(s.t, s.client.WaitFor(ringtest.Context(s.t), status.Epoch))
}

func (s *site) mark(id string, up bool) {
	s.run(change.Batch{Update: []change.Member{{ID: id, Fields: change.Fields{Up: &up}}}})
}

// conn is a client's connection, on which a test can send any bytes.
type conn struct {
	net.Conn
	t       *testing.T
	replies *bufio.Reader
}

func (s *site) dial() *conn {
	c, err := net.Dial("tcp", s.addr)
	require.NoError(s.t, err)
	require.NoError(s.t, c.SetDeadline(time.Now().Add(ringtest.Patience)))
	s.t.Cleanup(func() { c.Close() })
	return &conn{Conn: c, t: s.t, replies: bufio.NewReader(c)}
}

func (c *conn) send(text string) *conn {
	_, err := io.WriteString(c, text)
	require.NoError(c.t, err)
	return c
}

type reply struct {
	status int
	header http.Header
	body   string
}

func (r reply) backend() string { return r.header.Get("X-Backend") }

func (c *conn) reply() reply {
	c.t.Helper()
	r, err := http.ReadResponse(c.replies, nil)
	require.NoError(c.t, err)
	defer r.Body.Close()
	body, err := io.ReadAll(r.Body)
	require.NoError(c.t, err)
	return reply{r.StatusCode, r.Header, string(body)}
}

// expect reads up to the end of a line that has the text.
func (c *conn) expect(text string) {
	c.t.Helper()
	for {
		line, err := c.replies.ReadString('\n')
		require.NoError(c.t, err, "waiting for %q", text)
		if line == text+"\n" || line == text+"\r\n" {
			return
		}
	}
}

func (c *conn) requireClosed() {
	c.t.Helper()
	rest, err := io.ReadAll(c.replies)
	require.Empty(c.t, string(rest))
	require.NotErrorIs(c.t, err, os.ErrDeadlineExceeded, "the connection stays open")
}

// post sends the key as the body too.
func (s *site) post(key string) reply {
	c := s.dial()
	defer c.Close()
	return c.send(fmt.Sprintf("POST / HTTP/1.1\r\nHost: site\r\nX-Key: %s\r\nContent-Length: %d\r\n\r\n%[1]s", key, len(key))).reply()
}

// routes returns the backend of each of many keys. The site's handler must be echo.
func (s *site) routes() map[string]string {
	backends := map[string]string{}
	for i := range 60 {
		key := fmt.Sprint("k", i)
		r := s.post(key)
		require.Equal(s.t, http.StatusOK, r.status, r.body)
		require.Equal(s.t, key, r.body)
		backends[key] = r.backend()
	}
	return backends
}

func (s *site) keyOf(id string) string {
	for i := 0; ; i++ {
		key := fmt.Sprint("k", i)
		if owner, _ := s.client.Owner(key); owner.ID == id {
			return key
		}
	}
}

func (s *site) awaitPhase(phase ring.Phase) {
	ringtest.Until(s.t, s.client, string(phase), func(r *ring.Ring) bool { return r.Phase() == phase })
}

// gate holds a backend's handler until it is opened, or the request is given up.
type gate struct {
	opened chan struct{}
	open   func()
}

func newGate() *gate {
	opened := make(chan struct{})
	return &gate{opened: opened, open: sync.OnceFunc(func() { close(opened) })}
}

func (g *gate) wait(r *http.Request) {
	select {
	case <-g.opened:
	case <-r.Context().Done():
	}
}
