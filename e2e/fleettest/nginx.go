package fleettest

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// NginxKey is the expression that an upstream must hash for Nginx.Owners to work.
const NginxKey = "$http_x_key"

// StartBackend serves HTTP at an address written as in an upstream, host:port
// or unix:/path, and answers every request with that address.
func StartBackend(t testing.TB, addr string) {
	t.Helper()
	local := strings.TrimPrefix(addr, "unix:")
	listener, err := net.Listen(network(local), local)
	require.NoError(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, addr) }),
	}}
	server.Start()
	t.Cleanup(server.Close)
}

// Nginx is a running nginx that proxies every request to one upstream.
type Nginx struct{ *Process }

const nginxConfig = `daemon off;
master_process off;
pid nginx.pid;
error_log stderr;
events {}
http {
    access_log off;
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    scgi_temp_path temp;
    uwsgi_temp_path temp;
    include upstream.conf;
    server {
        listen unix:%s;
        location / {
            proxy_pass http://%s;
            proxy_next_upstream off;
        }
    }
}
`

// StartNginx runs nginx on a config that defines the named upstream.
func StartNginx(t testing.TB, upstream []byte, name string) Nginx {
	t.Helper()
	dir, socket := t.TempDir(), SocketPath(t)
	writeConfig(t, dir, "upstream.conf", upstream)
	config := writeConfig(t, dir, "nginx.conf", fmt.Appendf(nil, nginxConfig, socket, name))
	return Nginx{start(t, socket, "nginx", "-p", dir, "-c", config, "-e", "stderr")}
}

// Owners returns, for each key, the address of the backend that nginx chose.
func (n Nginx) Owners(t testing.TB, keys []string) []string {
	t.Helper()
	client := http.Client{Timeout: patience, Transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", n.Addr)
		},
	}}
	defer client.CloseIdleConnections()
	owners := make([]string, len(keys))
	for i, key := range keys {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://nginx/", nil)
		require.NoError(t, err)
		request.Header.Set("X-Key", key)
		reply, err := client.Do(request)
		require.NoError(t, err)
		body, err := io.ReadAll(reply.Body)
		reply.Body.Close()
		require.NoError(t, err)
		require.Equal(t, http.StatusOK, reply.StatusCode, "key %q", key)
		owners[i] = string(body)
	}
	return owners
}
