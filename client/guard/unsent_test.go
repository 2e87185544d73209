package guard_test

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/guard"
)

// watchedConn says when net/http has closed it.
type watchedConn struct {
	net.Conn
	onClose func()
}

func (c watchedConn) Close() error {
	defer c.onClose()
	return c.Conn.Close()
}

// This also notices if net/http changes the error by which that is known.
func TestAWriteThatMetAClosedIdleConnectionIsRefused(t *testing.T) {
	var handled atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { handled.Add(1) }))
	defer server.Close()
	closed := make(chan struct{})
	onClose := sync.OnceFunc(func() { close(closed) })
	client := &http.Client{Transport: &http.Transport{
		DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, addr)
			return watchedConn{Conn: conn, onClose: onClose}, err
		},
	}}
	write := func(ctx context.Context) error {
		ticket := guard.Ticket{UID: "u", Node: "a", Addr: server.URL, Op: guard.Write}
		request, err := ticket.NewRequest(ctx, http.MethodPost, "/", strings.NewReader("value"))
		require.NoError(t, err)
		reply, err := ticket.Do(client, request)
		if err != nil {
			return err
		}
		return reply.Body.Close()
	}
	require.NoError(t, write(t.Context()))

	closeOnceChosen := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) {
		server.CloseClientConnections()
		<-closed
	}}
	err := write(httptrace.WithClientTrace(t.Context(), closeOnceChosen))
	require.ErrorAs(t, err, new(*guard.Refusal))
	require.NotErrorIs(t, err, guard.ErrUnknown)
	require.Equal(t, int32(1), handled.Load())
}
