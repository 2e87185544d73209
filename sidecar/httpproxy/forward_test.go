package httpproxy_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ringtest"
	"github.com/ringward/ringward/sidecar/httpproxy"
)

const (
	get     = "GET / HTTP/1.1\r\nHost: site\r\nX-Key: k\r\n"
	post    = "POST / HTTP/1.1\r\nHost: site\r\nX-Key: k\r\n"
	chunked = post + "Transfer-Encoding: chunked\r\n\r\n"
	upgrade = get + "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
)

func describe(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	w.Header()["Content-Type"] = nil
	fmt.Fprintf(w, "<html>%s %s for=%s proto=%s encoding=%s trailer=%s", r.Host, r.RequestURI,
		r.Header.Get("X-Forwarded-For"), r.Header.Get("X-Forwarded-Proto"), r.Header.Get("Accept-Encoding"), r.Trailer.Get("Sum"))
}

const forwardedRequest = "POST //a%2Fb/../c?x=1;y=%zz HTTP/1.1\r\nHost: site\r\nX-Forwarded-For: 192.0.2.1\r\nX-Forwarded-Proto: https\r\n" +
	"Trailer: Sum\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\nSum: 7\r\n\r\n"

func TestRequestsAndRepliesPassUnchanged(t *testing.T) {
	r := start(t, httpproxy.Config{}, describe).dial().send(forwardedRequest).reply()
	assert.Regexp(t, `^<html>site //a%2Fb/../c\?x=1;y=%zz for=127[0-9.]+ proto=http encoding= trailer=7$`, r.body)
	assert.NotContains(t, r.header, "Content-Type")
}

func TestAnEscapedSlashStaysEscapedBesideAByteThatWasNot(t *testing.T) {
	r := start(t, httpproxy.Config{}, describe).dial().send("GET /public/..%2Fadmin/x|y\xff HTTP/1.1\r\nHost: site\r\n\r\n").reply()
	assert.Contains(t, r.body, " /public/..%2Fadmin/x%7Cy%FF ")
}

func listHeaders(w http.ResponseWriter, r *http.Request) { _ = r.Header.Write(w) }

// After such an upgrade, the client would send any key, and any header, straight to one backend.
func TestNoBackendIsOfferedAnUpgradeToHTTP2(t *testing.T) {
	s := start(t, httpproxy.Config{}, listHeaders)
	for _, offer := range []string{"h2c", "websocket, H2C"} {
		r := s.dial().send(get + "Connection: Upgrade\r\nUpgrade: " + offer + "\r\nHTTP2-Settings: AAMAAABk\r\n\r\n").reply()
		assert.Equal(t, http.StatusOK, r.status)
		assert.NotContains(t, r.body, "Upgrade")
	}
}

func TestForwardedHeadersCannotBeForgedWithUnderscores(t *testing.T) {
	r := start(t, httpproxy.Config{}, listHeaders).dial().send(get + "X_Forwarded_For: forged\r\nx-forwarded_host: forged\r\nX_Other: kept\r\n\r\n").reply()
	assert.NotContains(t, r.body, "forged")
	assert.Contains(t, r.body, "kept")
}

func TestTrustedClientsSayWhomTheyForwardFor(t *testing.T) {
	r := start(t, httpproxy.Config{TrustForwarded: true}, describe).dial().send(forwardedRequest).reply()
	assert.Regexp(t, `for=192.0.2.1, 127[0-9.]+ proto=https `, r.body)
}

// echoAtOnce sends each piece of a body back as it comes, over a WebSocket too.
func echoAtOnce(w http.ResponseWriter, r *http.Request) {
	controller := http.NewResponseController(w)
	if r.Header.Get("Upgrade") != "" {
		conn, buffered, err := controller.Hijack()
		if err != nil {
			return
		}
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		_, _ = io.Copy(conn, buffered.Reader)
		fmt.Fprintln(conn, "goodbye")
		return
	}
	_ = controller.EnableFullDuplex()
	if r.ContentLength > 0 {
		w.Header().Set("Content-Length", fmt.Sprint(r.ContentLength))
	}
	buffer := make([]byte, 100)
	for {
		n, err := r.Body.Read(buffer)
		_, _ = w.Write(buffer[:n])
		_ = controller.Flush()
		if err != nil {
			return
		}
	}
}

func TestStreamsFlowBothWays(t *testing.T) {
	s := start(t, httpproxy.Config{}, echoAtOnce)
	c := s.dial()
	c.send(chunked + "4\r\none\n\r\n").expect("one")
	c.send("4\r\ntwo\n\r\n").expect("two")
	c.send("0\r\n\r\n").expect("0")

	// A body of known length is passed on in pieces of a few kilobytes.
	piece := strings.Repeat("x", 9999) + "\n"
	c = s.dial()
	c.send(post + "Content-Length: 20004\r\n\r\none\n" + piece).expect("one")
	c.send(piece).expect(piece[:9999])
}

func TestAWebSocketOutlastsTheTimeoutsAndClosesByHalves(t *testing.T) {
	const timeout = 2 * time.Second
	s := start(t, httpproxy.Config{ClientTimeout: timeout}, echoAtOnce)
	c := s.dial()
	c.send(upgrade).expect("")
	c.send("one\n").expect("one")
	s.dial().requireClosed() // by now the timeout has passed
	c.send("two\n").expect("two")
	require.NoError(t, c.Conn.(*net.TCPConn).CloseWrite())
	c.expect("goodbye")
	c.requireClosed()
}

func TestBadRequestsGetHTTPsOwnErrors(t *testing.T) {
	s := start(t, httpproxy.Config{MaxBody: 10, RequireKey: true}, echo)
	other := s.dial()
	for request, want := range map[string]int{
		"nonsense\r\n\r\n":                                       400,
		"GET / HTTP/1.1\r\n\r\n":                                 400,
		"GET /%zz HTTP/1.1\r\nHost: site\r\n\r\n":                400,
		"GET a:b HTTP/1.1\r\nHost: site\r\nX-Key: k\r\n\r\n":     400,
		"GET / HTTP/1.1\r\nHost: site\r\n\r\n":                   400,
		get + "X-Key: another\r\n\r\n":                           400,
		get + "No colon\r\n\r\n":                                 400,
		post + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nx": 400,
		chunked + "zz\r\n":                                       400,
		post + "Content-Length: 11\r\n\r\n":                      413,
		chunked + "b\r\n01234567890\r\n0\r\n\r\n":                413,
		post + "Content-Length: 10\r\n\r\n0123456789":            200,
		get + "X: " + strings.Repeat("x", 60<<10) + "\r\n\r\n":   200,
		get + "X: " + strings.Repeat("x", 70<<10) + "\r\n\r\n":   431,
		post + "Transfer-Encoding: gzip\r\n\r\n":                 501,
		"CONNECT site:443 HTTP/1.1\r\nHost: site\r\n\r\n":        501,
		"GET / HTTP/3.0\r\nHost: site\r\n\r\n":                   505,
	} {
		assert.Equal(t, want, s.dial().send(request).reply().status, "%.80q", request)
		assert.Equal(t, http.StatusOK, other.send(post+"Content-Length: 1\r\n\r\nx").reply().status)
	}
}

func TestAnUnreadBodyIsNeverTakenForARequest(t *testing.T) {
	s := start(t, httpproxy.Config{}, func(w http.ResponseWriter, _ *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		w.Header().Set("Connection", "close")
		w.WriteHeader(http.StatusForbidden)
	})
	hidden := get + "\r\n"
	c := s.dial().send(post + fmt.Sprintf("Content-Length: %d\r\n\r\n", len(hidden)))
	assert.Equal(t, http.StatusForbidden, c.reply().status)
	_, _ = io.WriteString(c, hidden) // the proxy may have closed already
	c.requireClosed()

	silent := s.dial().send(post + "Content-Length: 5\r\n\r\n")
	assert.Equal(t, http.StatusForbidden, silent.reply().status)
	silent.requireClosed()
}

func TestSlowClientsAreTimedOut(t *testing.T) {
	endless := make(chan struct{})
	s := start(t, httpproxy.Config{ClientTimeout: 2 * time.Second}, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/endless" {
			echo(w, r)
			return
		}
		defer close(endless)
		for piece := make([]byte, 1<<16); r.Context().Err() == nil; {
			_, _ = w.Write(piece)
		}
	})
	s.dial().send("GET /endless HTTP/1.1\r\nHost: site\r\n\r\n") // and never reads
	usedBefore := s.dial().send(get + "\r\n")
	require.Equal(t, http.StatusOK, usedBefore.reply().status)
	slow := []*conn{
		s.dial().send("GET / HT"),
		s.dial().send(get),
		usedBefore.send(get),
		s.dial().send(post + "Content-Length: 5\r\n\r\nab"),
		s.dial().send(chunked + "1\r\na\r\n"),
	}
	assert.Equal(t, http.StatusOK, s.post("k").status)
	for i, c := range slow {
		assert.Equal(t, http.StatusRequestTimeout, c.reply().status, i)
		c.requireClosed()
	}
	select {
	case <-endless:
	case <-ringtest.Context(t).Done():
		t.Fatal("a client that does not read keeps its backend busy")
	}
}

func TestAHungBackendIsTimedOut(t *testing.T) {
	s := start(t, httpproxy.Config{BackendTimeout: 300 * time.Millisecond}, func(http.ResponseWriter, *http.Request) { <-t.Context().Done() })
	assert.Equal(t, http.StatusGatewayTimeout, s.post("k").status)

	// This body fills the buffers, so the request is never written whole.
	c := s.dial().send(post + "Content-Length: 1000000000\r\n\r\n")
	go func() {
		piece := make([]byte, 1<<16)
		for err := error(nil); err == nil; {
			_, err = c.Write(piece)
		}
	}()
	assert.Equal(t, http.StatusGatewayTimeout, c.reply().status)
}

func TestStoppingLetsRequestsAndWebSocketsEnd(t *testing.T) {
	arrived, mayReply := newGate(), newGate()
	s := start(t, httpproxy.Config{Grace: time.Hour}, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			arrived.open()
			mayReply.wait(r)
		}
		echoAtOnce(w, r)
	})
	idle := s.dial().send(get + "\r\n")
	idle.reply()
	socket := s.dial()
	socket.send(upgrade).expect("")
	busy := s.dial().send("GET /slow HTTP/1.1\r\nHost: site\r\n\r\n")
	<-arrived.opened

	s.stop()
	idle.requireClosed()
	mayReply.open()
	assert.Equal(t, http.StatusOK, busy.reply().status)
	busy.requireClosed()
	socket.send("one\n").expect("one")
	select {
	case <-s.stopped:
		t.Fatal("the proxy stopped with a WebSocket open")
	default:
	}
	socket.Close()
	<-s.stopped
}

func TestStoppingCutsOffWhatOutlastsTheGrace(t *testing.T) {
	s := start(t, httpproxy.Config{Grace: 100 * time.Millisecond}, echoAtOnce)
	socket, stream := s.dial(), s.dial()
	socket.send(upgrade).expect("")
	stream.send(chunked + "4\r\none\n\r\n").expect("one")
	s.stop()
	socket.requireClosed()
	<-s.stopped
}
