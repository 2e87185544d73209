package memcached_test

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"log"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/internal/addrtest"
	"github.com/ringward/ringward/ringtest"
)

// feed stands between one proxy and the coordinator, and holds back the epochs above a limit.
type feed struct {
	url   string
	limit atomic.Uint64
}

const allEpochs = math.MaxUint64

func (f *feed) letOn(epoch uint64) { f.limit.Store(epoch) }

func startFeed(t *testing.T, coordinator string, limit uint64) *feed {
	target, err := url.Parse(coordinator)
	require.NoError(t, err)
	f := &feed{}
	f.letOn(limit)
	forward := &httputil.ReverseProxy{
		FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Header.Del("Accept-Encoding")
		},
		ModifyResponse: func(r *http.Response) error {
			if strings.HasSuffix(r.Request.URL.Path, "/watch") {
				r.Body = &heldStream{ReadCloser: r.Body, lines: bufio.NewReader(r.Body), feed: f, ended: r.Request.Context().Done()}
			}
			return nil
		},
	}
	server := httptest.NewServer(forward)
	t.Cleanup(server.Close)
	f.url = server.URL
	return f
}

type heldStream struct {
	io.ReadCloser
	lines *bufio.Reader
	feed  *feed
	ended <-chan struct{}
	line  []byte
}

var epochOfEvent = regexp.MustCompile(`^data:.*?"epoch":"?(\d+)`)

func (s *heldStream) Read(to []byte) (n int, err error) {
	if len(s.line) == 0 {
		s.line, err = s.lines.ReadBytes('\n')
		var epoch uint64
		if match := epochOfEvent.FindSubmatch(s.line); match != nil {
			epoch, _ = strconv.ParseUint(string(match[1]), 10, 64)
		}
		for epoch > s.feed.limit.Load() {
			select {
			case <-s.ended:
				return 0, io.EOF
			case <-time.After(time.Millisecond):
			}
		}
	}
	n = copy(to, s.line)
	s.line = s.line[n:]
	return n, err
}

// relay stands before one server, and can hold up what is sent to it.
type relay struct {
	addr, target string
	t            *testing.T

	mu    sync.Mutex
	holds []*hold
}

// hold stops each connection on which a text is sent, just before the server would get it.
type hold struct {
	t    *testing.T
	text string
	// left is how many more connections it stops.
	left              int
	reached, released chan struct{}
	noteReached       func()
	// release lets the connections go on. After drop, it closes them instead.
	release func()
	drops   atomic.Bool
}

func (r *relay) holdFirst(text string) *hold { return r.addHold(text, 1) }

func (r *relay) holdAll(text string) *hold { return r.addHold(text, math.MaxInt) }

// stopSweeps keeps the server's entries from being listed, so that only requests move and clear them.
func (r *relay) stopSweeps() *hold { return r.holdAll("lru_crawler") }

func (r *relay) addHold(text string, count int) *hold {
	h := &hold{t: r.t, text: text, left: count, reached: make(chan struct{}), released: make(chan struct{})}
	h.noteReached = sync.OnceFunc(func() { close(h.reached) })
	h.release = sync.OnceFunc(func() { close(h.released) })
	r.t.Cleanup(h.drop)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.holds = append(r.holds, h)
	return h
}

// drop ends the hold, and loses what it has held.
func (h *hold) drop() {
	h.drops.Store(true)
	h.release()
}

func (h *hold) await() {
	h.t.Helper()
	select {
	case <-h.reached:
	case <-time.After(ringtest.Patience):
		require.FailNow(h.t, "timed out", "nobody sent %q", h.text)
	}
}

// holdOn returns the hold that stops some bytes, or nil.
func (r *relay) holdOn(sent []byte) *hold {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, h := range r.holds {
		select {
		case <-h.released:
		default:
			if h.left > 0 && bytes.Contains(sent, []byte(h.text)) {
				h.left--
				return h
			}
		}
	}
	return nil
}

func startRelay(t *testing.T, target string) *relay {
	listener, err := net.Listen("tcp", addrtest.Loopback())
	require.NoError(t, err)
	r := &relay{addr: listener.Addr().String(), target: target, t: t}
	var running sync.WaitGroup
	t.Cleanup(func() {
		listener.Close()
		running.Wait()
	})
	running.Go(func() {
		for {
			from, err := listener.Accept()
			if err != nil {
				return
			}
			to, err := net.Dial("tcp", target)
			if err != nil {
				from.Close()
				continue
			}
			context.AfterFunc(t.Context(), func() { from.Close() })
			running.Go(func() { r.pass(from, to) })
			running.Go(func() {
				_, _ = io.Copy(from, to)
				from.Close()
			})
		}
	})
	return r
}

func (r *relay) pass(from, to net.Conn) {
	defer to.Close()
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		if h := r.holdOn(buffer[:n]); h != nil {
			h.noteReached()
			<-h.released
			if h.drops.Load() {
				return
			}
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// converse sends a text on a new connection, and returns all that comes back until the connection is closed.
func converse(t *testing.T, addr, text string) string {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(ringtest.Patience)))
	go func() { _, _ = io.WriteString(conn, text) }()
	reply, err := io.ReadAll(conn)
	require.NoError(t, err)
	return string(reply)
}

// ask is converse for requests that leave the connection open.
func ask(t *testing.T, addr, text string) string {
	t.Helper()
	return converse(t, addr, text+"quit\r\n")
}
