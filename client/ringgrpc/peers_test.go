package ringgrpc

import (
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"github.com/ringward/ringward/ringtest"
)

// postToPeer serves a handler as Node.Peers is served, and calls it.
func postToPeer(t *testing.T, body string, handler http.HandlerFunc) *http.Response {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := grpc.NewServer()
	registerPeers(server, handler, slog.New(slog.DiscardHandler))
	go server.Serve(listener) //nolint:errcheck // the call would fail
	t.Cleanup(server.Stop)
	connections, err := newPool(nil)
	require.NoError(t, err)
	t.Cleanup(connections.close)

	request, err := http.NewRequestWithContext(ringtest.Context(t), http.MethodPost, "http://"+listener.Addr().String()+"/path", strings.NewReader(body))
	require.NoError(t, err)
	reply, err := peerTransport{connections}.RoundTrip(request)
	require.NoError(t, err)
	return reply
}

// That is how a node ends an export whose copier hangs.
func TestADeadlineEndsAWriteToAPeerThatDoesNotRead(t *testing.T) {
	ended := make(chan error, 1)
	reply := postToPeer(t, "", func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusOK)
		err := http.NewResponseController(w).SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
		for err == nil {
			_, err = w.Write(make([]byte, 1<<20))
		}
		ended <- err
	})
	defer reply.Body.Close()
	assert.ErrorIs(t, <-ended, os.ErrDeadlineExceeded)
	_, err := io.ReadAll(reply.Body)
	assert.Error(t, err, "the answer must not look complete")
}

func TestBodiesMayBeLargerThanAMessage(t *testing.T) {
	body := strings.Repeat("0123456789", 500_000)
	reply := postToPeer(t, body, func(w http.ResponseWriter, r *http.Request) {
		got, _ := io.ReadAll(r.Body)
		w.Header().Set("Ringward-Path", r.URL.Path)
		w.WriteHeader(http.StatusNotFound)
		_, _ = w.Write(got)
	})
	defer reply.Body.Close()
	got, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	assert.True(t, string(got) == body)
	assert.Equal(t, http.StatusNotFound, reply.StatusCode)
	assert.Equal(t, "/path", reply.Header.Get("Ringward-Path"))
}
