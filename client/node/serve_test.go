package node_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/call"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/internal/addrtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ringtest"
)

// served is a member whose handlers Node.Serve runs.
type served struct {
	*member
	mux *http.ServeMux
	// end ends Serve's context, and result waits for what Serve returns.
	end    context.CancelFunc
	result func() error
}

func (f *fleet) listen(addr string) net.Listener {
	listener, err := net.Listen("tcp", addr)
	require.NoError(f.t, err)
	return listener
}

// serve runs a node on a listener, and returns once it is ready.
func (f *fleet) serve(config node.Config, listener net.Listener) *served {
	config.Addr = listener.Addr().String()
	s := &served{member: &member{config: config}, mux: http.NewServeMux()}
	s.store, _ = config.Store.(*memory)
	var err error
	s.Node, err = node.Start(f.ctx, config)
	require.NoError(f.t, err)
	s.mux.Handle("/kv", s.Guard(s.member))
	s.mux.Handle(node.PeersPath, s.Peers())

	ctx, end := context.WithCancel(f.ctx)
	result := make(chan error, 1)
	go func() { result <- s.Serve(ctx, &http.Server{Handler: s.mux}, listener) }()
	s.end = end
	s.result = sync.OnceValue(func() error { return <-result })
	f.t.Cleanup(func() { _ = s.shutDown() })
	require.NoError(f.t, s.Ready(f.ctx))
	f.latest()
	return s
}

func (s *served) shutDown() error {
	s.end()
	return s.result()
}

// slowConn keeps a request on its way for as long as a test likes.
type slowConn struct {
	net.Conn
	beforeWrite *atomic.Pointer[func()]
}

func (c slowConn) Write(p []byte) (int, error) {
	if hook := c.beforeWrite.Swap(nil); hook != nil {
		(*hook)()
	}
	return c.Conn.Write(p)
}

func TestAWriteThatCrossesTheCloseOfItsConnectionIsRefused(t *testing.T) {
	t.Parallel()
	withCertificate := httptest.NewTLSServer(nil)
	withCertificate.Close()
	for _, scheme := range []string{"http", "https"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, exclusive())
			listener := f.listen(addrtest.Loopback())
			dial := new(net.Dialer).DialContext
			if scheme == "https" {
				listener = tls.NewListener(listener, &tls.Config{Certificates: withCertificate.TLS.Certificates})
				trusting := withCertificate.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
				trusting.ServerName = "example.com"
				dial = (&tls.Dialer{Config: trusting}).DialContext
			}
			a := f.serve(f.config("a"), listener)
			var beforeWrite atomic.Pointer[func()]
			f.http.Transport = &http.Transport{DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
				conn, err := dial(ctx, network, addr)
				return slowConn{Conn: conn, beforeWrite: &beforeWrite}, err
			}}
			f.write("key", 1)

			ticket := guard.NewTicket(f.latest(), ring.Owner{ID: "a", Addr: a.config.Addr}, "key", guard.Write)
			beforeWrite.Store(new(func() { _ = a.shutDown() }))
			_, err := f.send(f.ctx, ticket, record{Value: 2})
			require.Equal(t, &guard.Refusal{Reason: "the node is closed"}, err)
			require.NoError(t, a.result())
			require.Equal(t, 1, a.store.get("key").Value)
		})
	}
}

func TestARequestThatWasRefusedInAdvanceIsNeverHandled(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared(1))
	a := f.serve(f.config("a"), f.listen(addrtest.Loopback()))
	var handled atomic.Int32
	a.mux.HandleFunc("/plain", func(http.ResponseWriter, *http.Request) { handled.Add(1) })
	const request = "POST /plain HTTP/1.1\r\nHost: a\r\nContent-Length: 0\r\n\r\n"
	dial := func() (net.Conn, *bufio.Reader) {
		conn, err := net.Dial("tcp", a.config.Addr)
		require.NoError(t, err)
		t.Cleanup(func() { conn.Close() })
		return conn, bufio.NewReader(conn)
	}
	status := func(answers *bufio.Reader) int {
		reply, err := http.ReadResponse(answers, nil)
		require.NoError(t, err)
		require.NoError(t, reply.Body.Close())
		return reply.StatusCode
	}
	unused, unusedAnswers := dial()
	plain, plainAnswers := dial()
	_, _ = io.WriteString(plain, request)
	require.Equal(t, http.StatusOK, status(plainAnswers))

	a.end()
	require.Equal(t, http.StatusRequestTimeout, status(unusedAnswers))
	_, _ = io.WriteString(unused, request)
	require.NoError(t, a.result())
	require.Equal(t, int32(1), handled.Load())
	_, err := plainAnswers.ReadByte()
	require.ErrorIs(t, err, io.EOF, "a client that sends no tickets gets a plain close")
}

func TestCallsWaitForAnOwnerThatRestarts(t *testing.T) {
	t.Parallel()
	f := newFleet(t, exclusive())
	a := f.serve(f.config("a"), f.listen(addrtest.Loopback()))
	f.fill()
	stop := f.traffic()
	for range 3 {
		require.NoError(t, a.shutDown())
		a = f.serve(a.config, f.listen(a.config.Addr))
		f.requireFilled()
	}
	stop()
}

func TestACallKeepsAwayFromAnOwnerThatIsDownUnlessItsRingMayBeOld(t *testing.T) {
	t.Parallel()
	f := newFleet(t, withShortLease(exclusive()))
	f.join("a")[0].stop()
	f.untilDown("a")
	send := func(context.Context, guard.Ticket) error { return nil }
	ended, cancel := context.WithCancel(f.ctx)
	cancel()
	require.ErrorContains(t, call.Owner(ended, f.client, "key", guard.Write, send), "node a is down")
	require.NoError(t, call.Owner(f.ctx, f.client, "key", guard.Write, send), "it is asked in the end")

	var sent atomic.Bool
	many, err := call.NewMany(f.client, func(context.Context, call.Batch[int]) error {
		sent.Store(true)
		return nil
	})
	require.NoError(t, err)
	defer many.Close()
	short, cancelShort := context.WithTimeout(f.ctx, 200*time.Millisecond)
	defer cancelShort()
	require.ErrorIs(t, many.Write(short, []string{"key"}, []int{1})[0].Err, context.DeadlineExceeded)
	require.False(t, sent.Load())

	f.Stop()
	ringtest.Eventually(t, "the client to lose its coordinator", func() bool { return !f.client.Status().Connected })
	require.NoError(t, call.Owner(ended, f.client, "key", guard.Write, send), "it is asked at once")
}

func TestServeLetsHandlersOutsideTheGuardFinish(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared(1))
	a := f.serve(f.config("a"), f.listen(addrtest.Loopback()))
	a.mux.HandleFunc("/gateway", func(w http.ResponseWriter, r *http.Request) {
		a.end()
		ringtest.Eventually(t, "the listener to close", func() bool {
			conn, err := net.Dial("tcp", a.config.Addr)
			return err != nil || conn.Close() != nil
		})
		if r.Context().Err() != nil || !a.Client().Status().Connected {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	reply, err := f.http.Get("http://" + a.config.Addr + "/gateway")
	require.NoError(t, err)
	require.NoError(t, reply.Body.Close())
	require.Equal(t, http.StatusOK, reply.StatusCode)
	require.NoError(t, a.result())
}

func TestServeCancelsAHandlerThatWaitsForItsOwnNode(t *testing.T) {
	t.Parallel()
	f := newFleet(t, exclusive())
	a := f.serve(f.config("a"), f.listen(addrtest.Loopback()))
	a.mux.HandleFunc("/gateway", func(w http.ResponseWriter, r *http.Request) {
		a.end()
		<-r.Context().Done()
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	reply, err := f.http.Get("http://" + a.config.Addr + "/gateway")
	require.NoError(t, err)
	require.NoError(t, reply.Body.Close())
	require.Equal(t, http.StatusServiceUnavailable, reply.StatusCode)
	require.NoError(t, a.result())
}

func TestServeEndsWithItsNodeOrItsListener(t *testing.T) {
	t.Parallel()
	f := newFleet(t, withShortLease(shared(1)))
	a := f.serve(f.config("a"), f.listen(addrtest.Loopback()))
	require.NoError(t, a.Close())
	require.NoError(t, a.result())
	late := f.listen(a.config.Addr)
	require.NoError(t, a.Serve(f.ctx, &http.Server{}, late))

	listener := f.listen(a.config.Addr)
	a = f.serve(a.config, listener)
	require.NoError(t, listener.Close())
	require.ErrorIs(t, a.result(), net.ErrClosed)
	f.untilDown("a")
}
