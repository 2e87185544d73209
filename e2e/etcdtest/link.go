package etcdtest

import (
	"context"
	"strings"
	"testing"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/internal/addrtest"
)

// Link is a TCP proxy to one address, which a test can cut.
type Link struct {
	URL string

	t      testing.TB
	proxy  *toxiproxy.Proxy
	broken bool
}

// NewLink starts a proxy, and stops it when the test ends.
func NewLink(t testing.TB, addr string) *Link {
	t.Helper()
	server := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	l := &Link{t: t, proxy: toxiproxy.NewProxy(server, addr, addrtest.Free(t), addr)}
	require.NoError(t, l.proxy.Start())
	t.Cleanup(l.proxy.Stop)
	l.URL = "http://" + l.proxy.Listen
	return l
}

// Break closes the connections, and refuses new ones.
func (l *Link) Break() {
	l.proxy.Stop()
	addrtest.AwaitClosed(l.t, l.proxy.Listen)
	l.broken = true
}

// Silence drops all data and closes nothing, as a network partition does.
func (l *Link) Silence() {
	for _, stream := range []string{"upstream", "downstream"} {
		_, err := l.proxy.Toxics.AddToxicJson(strings.NewReader(`{"type": "timeout", "stream": "` + stream + `"}`))
		require.NoError(l.t, err)
	}
}

// Mend undoes Break or Silence.
func (l *Link) Mend() {
	l.proxy.Toxics.ResetToxics(context.Background())
	if l.broken {
		require.NoError(l.t, l.proxy.Start())
		l.broken = false
	}
}
