package server_test

import (
	"bufio"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api"
	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
	"github.com/ringward/ringward/server"
)

func TestBodySize(t *testing.T) {
	t.Parallel()
	s := start(t)
	for _, call := range []string{"POST /v1/rings/r/lookup", "POST /v1/rings/r/changes", "GET /v1/rings"} {
		announced := s.dial(fmt.Sprintf("%s HTTP/1.1\nHost: localhost\nContent-Length: %d\n\n", call, wire.MaxBody+1))
		response, err := http.ReadResponse(bufio.NewReader(announced), nil) //nolint:bodyclose // the connection is closed
		require.NoError(t, err)
		assert.Equal(t, 413, response.StatusCode, "%s, with none of the body sent", call)
	}
	full := `{"keys":["k"]}`
	full += strings.Repeat(" ", wire.MaxBody-len(full))
	assert.Equal(t, 200, s.call("", "POST /v1/rings/r/lookup", full).status)
	chunked := s.dial(fmt.Sprintf("POST /v1/rings/r/lookup HTTP/1.1\nHost: localhost\nTransfer-Encoding: chunked\n\n%x\n%s \n0\n\n", wire.MaxBody+1, full))
	assert.Equal(t, 413, statusOn(t, chunked))
	assert.Equal(t, 431, s.call("", "GET /v1/rings", "", "X-Padding: "+strings.Repeat("x", 80<<10)).status)
}

// It is not parallel, since it counts the whole process's allocations.
func TestHostileBodiesCostLittle(t *testing.T) {
	s := start(t)
	list := func(field, item string, n int) string {
		return `{"` + field + `":[` + strings.Repeat(item+",", n-1) + item + "]}"
	}
	for _, c := range []struct{ call, body, want string }{
		{"changes", strings.Repeat("[", wire.MaxBody), "nested"},
		{"changes", strings.Repeat(`{"join":`, wire.MaxBody/8), "nested"},
		{"changes", list("join", "{}", wire.MaxBody/4), "JSON values"},
		{"changes", list("leave", "0", 320_000), "JSON values"},
		{"lookup", list("keys", `""`, 250_000), "250000 keys"},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		got := s.call("", "POST /v1/rings/r/"+c.call, c.body)
		runtime.ReadMemStats(&after)
		assert.Contains(t, got.body, c.want)
		assert.Less(t, len(got.body), 1000)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(6*wire.MaxBody), "%.30s", c.body) // reading takes two, or four under -race
	}
	text := strings.Repeat(`[{,\"`, 20_000) + `\\`
	assert.Equal(t, 200, s.call("", "POST /v1/rings/r/lookup", list("keys", `"`+text+`"`, 2)).status, "what is in a string is not counted")
}

func TestCountLimits(t *testing.T) {
	t.Parallel()
	s := start(t, func(c *server.Config) { c.Coordinator.MaxWatchers = 1 })
	keys := func(n int) string { return `{"keys":[` + strings.Repeat(`"k",`, n-1) + `"k"]}` }
	assert.Equal(t, 200, s.call("", "POST /v1/rings/r/lookup", keys(wire.MaxKeys)).status)
	assert.Contains(t, s.call("", "POST /v1/rings/r/lookup", keys(wire.MaxKeys+1)).body, "10001 keys are over the limit of 10000")

	_, err := s.Admin.Submit(t.Context(), "r", ringtest.Join(ringtest.IDs(ring.MaxNodes-1)...), 0)
	assert.ErrorContains(t, err, "10001 nodes")
	assert.Contains(t, s.call("", "PUT /v1/rings/big", fmt.Sprintf(`{"partitions":%d}`, ring.MaxRanges+1)).body, "1048576")
	require.Equal(t, 201, s.call("", "PUT /v1/rings/tokens", `{"placement":"tokens","vnodes":4096,"handoff":"timed"}`).status)
	_, err = s.Admin.Submit(t.Context(), "tokens", ringtest.Join(ringtest.IDs(257)...), 0)
	assert.ErrorContains(t, err, "104857")

	first := s.send("", "GET /v1/rings/r/watch", "")
	assert.Equal(t, 429, s.call("", "GET /v1/rings/r/watch", "").status)
	require.NoError(t, first.Body.Close())
	s.awaitMetric("", "ringward_watchers 0")
}

func shortTimeouts(c *server.Config) {
	c.PeerTimeout = time.Second
	c.API.BodyTimeout = time.Second
}

func TestSlowSendersAreDropped(t *testing.T) {
	t.Parallel()
	s := startWithCredentials(t, shortTimeouts)
	begun := func(call, as string) net.Conn {
		return s.dial(call + " HTTP/1.1\nHost: localhost\nAuthorization: Bearer " + s.tokens[as] + "\nContent-Length: 100\n\n{")
	}
	answered := []net.Conn{begun("POST /v1/rings/r/changes", "node"), begun("POST /v1/rings/r/lookup", "node"), begun("GET /v1/rings/r/watch", "node")}
	dropped := []net.Conn{
		s.dial(""), s.dial("GET /healthz HTTP/1.1\nHost: loc"),
		begun("GET /healthz", ""), begun("POST /nowhere", ""), begun("OPTIONS *", ""), begun("POST /v1/rings/r/changes", ""),
	}
	for _, conn := range answered {
		assert.Equal(t, 408, statusOn(t, conn))
	}
	for _, conn := range append(answered, dropped...) {
		requireClosed(t, conn)
	}
}

func TestReadersWhoNeverReadAreDropped(t *testing.T) {
	t.Parallel()
	s := start(t, shortTimeouts)
	ringtest.Create(t, s.Admin, "wide", ringtest.Timed(0), strings.Repeat("n", ring.MaxText-20))
	// Each reply is far more than the sockets hold, so its handler ends only by the timeout.
	keys := `{"keys":[` + strings.Repeat(`"k",`, wire.MaxKeys-1) + `"k"]}`
	conn := s.dial(fmt.Sprintf("POST /v1/rings/wide/lookup HTTP/1.1\nHost: localhost\nContent-Length: %d\n\n%s", len(keys), keys))
	require.NoError(t, conn.(*net.TCPConn).SetReadBuffer(4096))
	s.awaitMetric("", `ringward_http_requests_total{route="lookup-many"} 1`)
}

func TestTimeoutsSpareWaitsAndStreams(t *testing.T) {
	t.Parallel()
	s := start(t, shortTimeouts)
	ringtest.Create(t, s.Admin, "waiting", change.Settings{})
	stream := s.send("", "GET /v1/rings/r/watch", "{}")
	defer stream.Body.Close()
	began := time.Now()
	assert.Equal(t, 202, s.call("", "PUT /v1/rings/waiting/nodes/a?wait=2s", `{"addr":"a:1"}`).status)
	assert.GreaterOrEqual(t, time.Since(began), 2*time.Second)
	ringtest.Run(t, s.Admin, "r", ringtest.Join("late"))
	lines := bufio.NewReader(stream.Body)
	for {
		line, err := lines.ReadString('\n')
		require.NoError(t, err)
		if strings.Contains(line, "late.test") {
			return
		}
	}
}

func serveOne(h http.Handler, path string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "http://localhost"+path, nil))
	return w
}

func TestPanicAnswersAProblem(t *testing.T) {
	var log logBuffer
	broken := api.New(nil, api.Config{Log: slog.New(slog.NewTextHandler(&log, nil))})
	for _, path := range []string{"/v1/rings", "/v1/rings/r/lookup?key=private"} {
		got := serveOne(broken, path)
		assert.Equal(t, 500, got.Code)
		assert.Equal(t, "application/problem+json", got.Header().Get("Content-Type"))
		assert.NotContains(t, got.Body.String(), "nil pointer")
	}
	assert.Contains(t, log.String(), "nil pointer")
	assert.NotContains(t, log.String(), "private")
}
