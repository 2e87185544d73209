package guard_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/e2e/proxytest"
)

// ask sends a request as a caller does that looks at no status.
func ask(ctx context.Context, client *http.Client, addr string, op guard.Op, path string) error {
	ticket := guard.Ticket{UID: "uid", Node: "a", Addr: addr, Op: op}
	request, err := ticket.NewRequest(ctx, http.MethodPost, path, nil)
	if err != nil {
		return err
	}
	reply, err := ticket.Do(client, request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	_, err = io.Copy(io.Discard, reply.Body)
	return err
}

func TestOnlyASuccessCounts(t *testing.T) {
	var followed atomic.Bool
	mux := http.NewServeMux()
	mux.HandleFunc("/stored", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })
	mux.HandleFunc("/failed", func(w http.ResponseWriter, _ *http.Request) { guard.WriteError(w, errors.New("disk\x1b[0m full")) })
	mux.HandleFunc("/proxy", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	mux.HandleFunc("GET /method", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("/target", func(http.ResponseWriter, *http.Request) { followed.Store(true) })
	mux.Handle("/moved", http.RedirectHandler("/target?secret=1", http.StatusMovedPermanently))
	server := httptest.NewServer(mux)
	defer server.Close()

	for _, op := range []guard.Op{guard.Read, guard.Write} {
		require.NoError(t, ask(t.Context(), nil, server.URL, op, "/stored"))
		for _, c := range []struct {
			path, text string
			code       int
		}{
			{path: "/failed", code: 500, text: `"disk\x1b[0m full"`},
			{path: "/proxy", code: 502, text: "node a answered 502 Bad Gateway"},
			{path: "/method", code: 405, text: "Method Not Allowed"},
			{path: "/nowhere", code: 404, text: "Not Found"},
			{path: "/moved", code: 301, text: "a redirect to " + server.URL + "/target,"},
		} {
			err := ask(t.Context(), nil, server.URL, op, c.path)
			require.ErrorContains(t, err, c.text)
			var status *guard.StatusError
			require.ErrorAs(t, err, &status)
			require.Equal(t, c.code, status.Code)
			require.Equal(t, c.code >= 500, errors.Is(err, guard.ErrUnknown), c.path)
		}
	}
	require.False(t, followed.Load())
}

func TestACallAfterATimeoutAvoidsASilentHTTP2Connection(t *testing.T) {
	t.Parallel()
	server := proxytest.Start(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { assert.Equal(t, 2, r.ProtoMajor) }))
	client := server.OpaqueClient()
	require.NoError(t, ask(t.Context(), client, server.URL, guard.Write, "/"))

	server.Silence()
	askWithin := func(limit time.Duration) error {
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		defer cancel()
		return ask(ctx, client, server.URL, guard.Write, "/")
	}
	require.ErrorIs(t, askWithin(200*time.Millisecond), guard.ErrUnknown)
	require.Eventually(t, func() bool { return askWithin(500*time.Millisecond) == nil }, 20*time.Second, time.Millisecond)
}

// Silence cannot be told from slowness, so what is done about it must be harmless.
func TestASlowCallOverHTTP2DisturbsNoOther(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	server := proxytest.Start(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		assert.Equal(t, http.MethodPost, r.Method)
		if r.URL.Path == "/slow" {
			select {
			case <-release:
			case <-r.Context().Done():
			}
		}
	}))
	client := server.OpaqueClient()
	require.NoError(t, ask(t.Context(), client, server.URL, guard.Write, "/"))

	var slow sync.WaitGroup
	defer slow.Wait()
	defer close(release)
	for range 20 {
		slow.Go(func() { assert.NoError(t, ask(t.Context(), client, server.URL, guard.Write, "/slow")) })
	}
	require.Eventually(t, func() bool {
		assert.NoError(t, ask(t.Context(), client, server.URL, guard.Write, "/"))
		return server.Connections() > 1
	}, 20*time.Second, 10*time.Millisecond, "later calls take another connection while the slow ones still wait")
}
